//! Faults of the core that no step of our own can reach, mended in its text before it is compiled.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// In a file, each occurrence of the first text becomes the second.
type Mend = (&'static str, &'static str, &'static str);

/// These make results depend on where things are allocated.
const OF_ADDRESSES: &[Mend] = &[
    // The core remembers whether two variables overlap under both orders of the pair, but forgets only one when a variable
    // grows. The other can allow a wrong merge, and outlives its variable.
    (
        "variable.cc",
        "highedgemap.erase( iter++ );",
        "{ highedgemap.erase(HighEdge(iter->first.b, high1)); highedgemap.erase(iter++); }",
    ),
    // In collecting the accesses to the stack whose reach is not yet known, it steps back one too far. It then looks up a
    // result for that one, and takes its reach from whatever lies behind the end of the map.
    ("heritage.cc", "--loadIter;", "if (std::prev(loadIter)->analysisState != 0) break; --loadIter;"),
    ("heritage.cc", "--storeIter;", "if (std::prev(storeIter)->analysisState != 0) break; --storeIter;"),
    // It makes copies in the order of their variables' addresses.
    (
        "merge.cc",
        "sort(correctable.begin(),correctable.end(),PcodeOpNode::compareByHigh);",
        "auto age = [](const PcodeOpNode &it) { \
           return it.op->getIn(it.slot)->getHigh()->getInstance(0)->getCreateIndex(); }; \
         stable_sort(correctable.begin(), correctable.end(), \
           [&](const PcodeOpNode &a, const PcodeOpNode &b) { return age(a) < age(b); });",
    ),
];

const OF_ORDER_AND_USE: &[Mend] = &[
    // An operation that is put between two others can get the number of the first. Two variables then seem not to overlap.
    ("block.cc", "ordafter/2 + ordbefore/2", "ordbefore + (ordafter - ordbefore) / 2"),
    // Two stores of a value's halves become one at the place of the second, although a load between them may read the first.
    (
        "double.cc",
        "if (curop == op1) continue;",
        "if (curop == op1) continue; if (op1->code() == CPUI_STORE && curop->code() == CPUI_LOAD) return nullptr;",
    ),
    // A copy into a member is dropped if an equal one comes before it, although the whole structure is written between them.
    (
        "merge.cc",
        "  if (copyIns.size() < 2) return;",
        "  if (copyIns.size() < 2 || high->piece != nullptr) return;",
    ),
    // It gives up on a function if it cannot tell a variable from its neighbours by a hash, which nothing here looks up.
    (
        "funcdata_varnode.cc",
        r#"throw RecovError("Unable to find unique hash for varnode");"#,
        "return vn->setSymbolEntry(localmap->addDynamicSymbol(\"\", high->getType(), vn->getUsePoint(*this), \
           vn->getCreateIndex() + 1)->getFirstWholeMap());",
    ),
    // A value that takes over another's readers keeps its own record of which bits are used, and loses the others.
    (
        "funcdata_varnode.cc",
        "void Funcdata::totalReplace(Varnode *vn,Varnode *newvn)\n\n{",
        "void Funcdata::totalReplace(Varnode *vn,Varnode *newvn) { newvn->setConsume(newvn->getConsume() | vn->getConsume());",
    ),
    (
        "ruleaction.cc",
        "return prevop->getOut();",
        "{ prevop->getOut()->setConsume(~(uintb)0); return prevop->getOut(); }",
    ),
];

/// An indexed access to the stack is taken to miss a slot that starts below its reach, although the slot's end is within it.
const OF_REACH: &[Mend] = &[
    // To tell locals from parameters, it takes no pointer to reach further than 64 KB. A member after a large buffer then
    // loses its stores, and keeps its value across calls.
    (
        "varmap.cc",
        "(curoff - curalias > 0xffff)",
        "(curoff - curalias > 0xffff) && curalias <= space->getHighest() / 2",
    ),
    // Where no return address is pushed, the frame's last slot ends at offset zero, and the sum wraps round.
    ("varnode.cc", "(b>=a+size)", "(b - a >= uintb(size))"),
    ("varnode.cc", "(b+op.size > a+size)", "(b - a + op.size > uintb(size))"),
    ("varnode.cc", "(a>=b+op.size)", "(a - b >= uintb(op.size))"),
    ("varnode.cc", "(a>=b+op2size)", "(a - b >= uintb(op2size))"),
    (
        "heritage.cc",
        "if (addr.getOffset() < guardRec.minimumOffset) continue;",
        "if (addr.getOffset() + (size - 1) < guardRec.minimumOffset) continue;",
    ),
    (
        "ruleaction.cc",
        "guard->isGuarded(op->getOut()->getAddr())",
        "guard->isGuarded(op->getOut()->getAddr()) || guard->getMinimum() - op->getOut()->getOffset() < uintb(op->getOut()->getSize())",
    ),
    (
        "merge.cc",
        "loadGuard->isGuarded(vn->getAddr())",
        "loadGuard->isGuarded(vn->getAddr()) || loadGuard->getMinimum() - vn->getOffset() < uintb(vn->getSize())",
    ),
];

/// Its constants and its masks have 64 bits, and a vector has more. A shift of 64 then wraps round, so that the upper half
/// of a vector is taken for the lower. `-fsanitize=shift-exponent` finds such places.
const OF_VECTORS: &[Mend] = &[
    // The upper half is split into lanes at the offsets that those have in the whole.
    (
        "subflow.cc",
        "int4 bytePos = description.getPosition(skipLanes + i);",
        "int4 bytePos = description.getPosition(skipLanes + i) - description.getPosition(skipLanes);",
    ),
    (
        "subflow.cc",
        "int4 laneIndex = description.getBoundary(bytePos);",
        "int4 laneIndex = description.getBoundary(bytePos + description.getPosition(skipLanes));",
    ),
    // The lanes of a constant.
    ("transform.cc", "(vn->getOffset() >> bitpos)", "pcode_right(vn->getOffset(), bitpos)"),
    ("subflow.cc", "(baseVal >> (8*off))", "pcode_right(baseVal, 8 * off)"),
    // Following a few bits through the values that hold them.
    (
        "subflow.cc",
        "mask <<= 8*((int4)op->getIn(1)->getOffset());",
        "if (op->getIn(1)->getOffset() != 0 && flowsize + op->getIn(1)->getOffset() > sizeof(uintb)) return 0; \
         mask <<= 8 * op->getIn(1)->getOffset();",
    ),
    ("subflow.cc", "newmask = (rvn->mask << sa) & calc_mask( outvn->getSize() );", "MOVE_MASK_UP(sa, outvn)"),
    (
        "subflow.cc",
        "newmask = rvn->mask << (8*op->getIn(1)->getSize());",
        "MOVE_MASK_UP(8 * op->getIn(1)->getSize(), outvn)",
    ),
    (
        "subflow.cc",
        "newmask = (rvn->mask << sa) & calc_mask(op->getIn(0)->getSize());",
        "MOVE_MASK_UP(sa, op->getIn(0))",
    ),
    ("subflow.cc", "newmask = rvn->mask << sa;", "MOVE_MASK_UP(sa, op->getIn(0))"),
    ("subflow.cc", "rvn->mask >> sa", "pcode_right(rvn->mask, sa)"),
    ("subflow.cc", "rvn->mask>>sa", "pcode_right(rvn->mask, sa)"),
    (
        "subflow.cc",
        "namespace ghidra {",
        "#define MOVE_MASK_UP(count, whole) { \
           newmask = pcode_left(rvn->mask, count) & calc_mask((whole)->getSize()); \
           if ((whole)->getSize() > 8 && pcode_right(newmask, count) != rvn->mask) return false; }\n\
         namespace ghidra {",
    ),
    (
        "ruleaction.cc",
        "if ((maskhigh & (othermask>>(lowvn->getSize()*8)))==0) {",
        "if (size > 8 && !othervn->isConstant()) continue; \
         if ((maskhigh & pcode_right(othermask, 8 * lowvn->getSize())) == 0) {",
    ),
    // Which bits are used. Those above the first 64 always count as that.
    (
        "funcdata_varnode.cc",
        "(vn->getConsume() >> 8*lsbOffset)",
        "(vn->getSize() > 8 ? ~pcode_right(~vn->getConsume(), 8 * lsbOffset) : vn->getConsume() >> 8 * lsbOffset)",
    ),
    (
        "coreaction.cc",
        "uintb outc = vn->getConsume();",
        "OpCode code = vn->getDef()->code(); \
         bool keepsPlaces = code == CPUI_COPY || code == CPUI_PIECE || code == CPUI_SUBPIECE || code == CPUI_INT_ZEXT || \
           code == CPUI_INT_AND || code == CPUI_INT_OR || code == CPUI_INT_XOR || code == CPUI_INT_NEGATE || \
           vn->getDef()->isMarker(); \
         uintb outc = vn->getSize() <= 8 || keepsPlaces ? vn->getConsume() : ~(uintb)0;",
    ),
];

/// Writes mended copies of the files. The units include those, since they lie beside them.
pub fn apply(source: &Path, out: &Path) {
    let mut files = BTreeMap::new();
    for (file, wrong, right) in [OF_ADDRESSES, OF_ORDER_AND_USE, OF_REACH, OF_VECTORS].into_iter().flatten() {
        let read = || fs::read_to_string(source.join(file)).expect("the core has each mended file");
        let text: &mut String = files.entry(file).or_insert_with(read);
        assert!(text.contains(wrong), "`{wrong}` in {file} has changed");
        *text = text.replace(wrong, right);
    }
    for (file, text) in files {
        fs::write(out.join(file), text).expect("OUT_DIR is writable");
    }
}
