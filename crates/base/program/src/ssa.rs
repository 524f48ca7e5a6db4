//! A function as the decompiler last saw it: Ghidra's p-code in static single assignment form, with types.

use serde::{Deserialize, Serialize};

use crate::{Address, Type};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pcode {
    pub operations: Vec<Operation>,
    pub values: Vec<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operation {
    pub address: Address,
    pub block: u32,
    pub code: Opcode,
    /// Indices of values. An input that only names an address space or another operation is left out.
    pub output: Option<u32>,
    pub inputs: Vec<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Value {
    pub size: u32,
    /// For an import, the address of its slot.
    pub constant: Option<u64>,
    /// An index into the function's variables. For a constant, the one whose address it makes.
    pub variable: Option<u32>,
    /// It is there when the function starts.
    pub is_input: bool,
    /// The target of a jump or a call has none.
    pub ty: Option<Type>,
    pub home: Option<Home>,
}

/// Where a value lives, if pointers can get at it or are made from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Home {
    /// From the stack pointer at entry.
    Stack(i64),
    Image(Address),
    /// It is that pointer.
    StackPointer,
}

macro_rules! opcodes {
    ($($number:literal $variant:ident $name:literal,)*) => {
        /// In JSON, it has Ghidra's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Opcode {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Opcode {
            /// By Ghidra's number for it.
            pub fn from_number(number: u8) -> Option<Self> {
                match number {
                    $($number => Some(Self::$variant),)*
                    _ => None,
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

opcodes! {
    1 Copy "COPY", 2 Load "LOAD", 3 Store "STORE",
    4 Branch "BRANCH", 5 CBranch "CBRANCH", 6 BranchInd "BRANCHIND",
    7 Call "CALL", 8 CallInd "CALLIND", 9 CallOther "CALLOTHER",
    10 Return "RETURN", 11 IntEqual "INT_EQUAL", 12 IntNotEqual "INT_NOTEQUAL",
    13 IntSLess "INT_SLESS", 14 IntSLessEqual "INT_SLESSEQUAL", 15 IntLess "INT_LESS",
    16 IntLessEqual "INT_LESSEQUAL", 17 IntZExt "INT_ZEXT", 18 IntSExt "INT_SEXT",
    19 IntAdd "INT_ADD", 20 IntSub "INT_SUB", 21 IntCarry "INT_CARRY",
    22 IntSCarry "INT_SCARRY", 23 IntSBorrow "INT_SBORROW", 24 Int2Comp "INT_2COMP",
    25 IntNegate "INT_NEGATE", 26 IntXor "INT_XOR", 27 IntAnd "INT_AND",
    28 IntOr "INT_OR", 29 IntLeft "INT_LEFT", 30 IntRight "INT_RIGHT",
    31 IntSRight "INT_SRIGHT", 32 IntMult "INT_MULT", 33 IntDiv "INT_DIV",
    34 IntSDiv "INT_SDIV", 35 IntRem "INT_REM", 36 IntSRem "INT_SREM",
    37 BoolNegate "BOOL_NEGATE", 38 BoolXor "BOOL_XOR", 39 BoolAnd "BOOL_AND",
    40 BoolOr "BOOL_OR", 41 FloatEqual "FLOAT_EQUAL", 42 FloatNotEqual "FLOAT_NOTEQUAL",
    43 FloatLess "FLOAT_LESS", 44 FloatLessEqual "FLOAT_LESSEQUAL", 46 FloatNan "FLOAT_NAN",
    47 FloatAdd "FLOAT_ADD", 48 FloatDiv "FLOAT_DIV", 49 FloatMult "FLOAT_MULT",
    50 FloatSub "FLOAT_SUB", 51 FloatNeg "FLOAT_NEG", 52 FloatAbs "FLOAT_ABS",
    53 FloatSqrt "FLOAT_SQRT", 54 Int2Float "INT2FLOAT", 55 Float2Float "FLOAT2FLOAT",
    56 Trunc "TRUNC", 57 Ceil "CEIL", 58 Floor "FLOOR",
    59 Round "ROUND", 60 MultiEqual "MULTIEQUAL", 61 Indirect "INDIRECT",
    62 Piece "PIECE", 63 SubPiece "SUBPIECE", 64 Cast "CAST",
    65 PtrAdd "PTRADD", 66 PtrSub "PTRSUB", 67 SegmentOp "SEGMENTOP",
    68 CPoolRef "CPOOLREF", 69 New "NEW", 70 Insert "INSERT",
    71 Extract "EXTRACT", 72 PopCount "POPCOUNT", 73 LzCount "LZCOUNT",
}

impl Opcode {
    /// Whether it compares its inputs.
    pub fn is_test(self) -> bool {
        use Opcode::*;
        matches!(
            self,
            IntEqual
                | IntNotEqual
                | IntSLess
                | IntSLessEqual
                | IntLess
                | IntLessEqual
                | IntCarry
                | IntSCarry
                | IntSBorrow
        ) || matches!(self, FloatEqual | FloatNotEqual | FloatLess | FloatLessEqual | FloatNan)
    }

    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::CallInd)
    }
}
