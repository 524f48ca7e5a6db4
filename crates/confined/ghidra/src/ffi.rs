//! What crosses between Rust and C++.

#![allow(unsafe_code)]

pub use bridge::*;

use crate::host::Host;

fn spell(constants: &[Constant], number: u64) -> Vec<String> {
    let own = |it: &Constant| program::Constant { name: it.name.clone(), mask: it.mask, value: it.value };
    program::constants::spell(&Vec::from_iter(constants.iter().map(own)), number)
}

#[cxx::bridge(namespace = "reswarm")]
mod bridge {
    struct Specification<'a> {
        sla: &'a [u8],
        pspec: Vec<u8>,
        cspec: Vec<u8>,
        /// SLEIGH's name for each register number that analysis uses. Unused numbers have none.
        registers: Vec<String>,
        constant: Vec<Range>,
        /// Where the stand-ins for imports are.
        stand_ins: Range,
        /// Whether each argument uses up both an integer and a floating-point register.
        positional_arguments: bool,
        /// One bit for each register that a callee may change.
        volatile_registers: u64,
        family: Family,
        leaves_upper_halves: bool,
        has_modes: bool,
        part_size: u8,
        is_code_big_endian: bool,
        pushes_return_address: bool,
        stack_bias: i32,
    }

    /// The processors whose descriptions need care of their own.
    enum Family {
        X86_64,
        AArch64,
        Sparc,
        M68k,
        Mips,
        Xtensa,
        RealMode,
        Arm,
        Other,
    }

    #[derive(Debug)]
    enum CellKind {
        None,
        Constant,
        Temporary,
        Memory,
        /// The low bytes of the numbered register.
        Register,
        /// Other bytes of it.
        Part,
        /// A register that analysis has no number for, by its offset.
        Other,
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    struct Cell {
        kind: CellKind,
        size: u8,
        value: u64,
    }

    /// One operation, without the input that names an address space or a user-defined operation.
    #[derive(Clone, Copy, Debug)]
    struct PcodeOp {
        /// Ghidra's number for it.
        code: u8,
        out: Cell,
        a: Cell,
        b: Cell,
    }

    #[derive(Debug)]
    enum Space {
        None,
        Constant,
        Unique,
        Register,
        Memory,
    }

    #[derive(Clone, Copy, Debug)]
    struct Varnode {
        space: Space,
        offset: u64,
        size: u32,
    }

    /// One operation of p-code. The first input of a load or a store has only the space that it accesses.
    #[derive(Debug)]
    struct Step {
        code: u8,
        output: Varnode,
        inputs: Vec<Varnode>,
        /// Of a user-defined operation.
        name: String,
    }

    /// All of an instruction's p-code.
    #[derive(Debug, Default)]
    struct Exact {
        /// With any delay slot. Zero if there is no instruction.
        length: u8,
        is_understood: bool,
        operations: Vec<Step>,
        text: String,
    }

    struct NamedRegister {
        name: String,
        place: Varnode,
    }

    struct RegisterValue {
        name: String,
        value: u64,
    }

    #[derive(Clone, Copy)]
    struct Range {
        first: u64,
        last: u64,
    }

    enum TypeKind {
        Void,
        Bool,
        Char,
        Signed,
        Unsigned,
        Float,
        Unknown,
        Code,
        Record,
        Enum,
        Pointer,
        Array,
        Typedef,
        /// These follow their result and their parameters, and their size is the number of parameters.
        Function,
        VariadicFunction,
    }

    /// A type is a list of these, each after the types that it is made of.
    struct TypeStep {
        kind: TypeKind,
        size: u32,
        name: String,
    }

    struct Field {
        name: String,
        offset: u32,
        steps: Vec<TypeStep>,
    }

    struct Enumerator {
        name: String,
        value: u64,
    }

    enum DefinitionKind {
        Struct,
        Union,
        SignedEnum,
        UnsignedEnum,
    }

    struct Definition {
        name: String,
        kind: DefinitionKind,
        size: u32,
        fields: Vec<Field>,
        values: Vec<Enumerator>,
    }

    /// The name for these bits having this value.
    struct Constant {
        name: String,
        mask: u64,
        value: u64,
    }

    /// The string at an address that code takes.
    struct Literal {
        address: u64,
        text: String,
        is_cut: bool,
        /// The address is that of a pointer to the text.
        is_header: bool,
    }

    enum Place {
        /// Wherever the calling convention puts it.
        ByConvention,
        Register,
        Stack,
        Parts,
    }

    struct Part {
        /// Empty if it is on the stack.
        register_name: String,
        offset: i32,
        size: u32,
    }

    struct Value {
        name: String,
        steps: Vec<TypeStep>,
        place: Place,
        /// The register's number, or the offset on the stack.
        position: i32,
        /// The most significant first.
        parts: Vec<Part>,
        constants: Vec<Constant>,
    }

    enum FormatStyle {
        None,
        Print,
        Scan,
        Translate,
    }

    struct Function {
        address: u64,
        /// Whether `parameters` and `result` come from a declaration.
        declared: bool,
        /// Whether `parameters` says anything.
        has_parameters: bool,
        parameters: Vec<Value>,
        variadic: bool,
        /// Empty if unknown.
        result: Vec<Value>,
        returns: bool,
        preserves: u64,
        /// Negative if it is left to the calling convention.
        pops: i32,
        /// It is called with no return address, as the kernel is.
        is_instruction: bool,
        format_style: FormatStyle,
        format_parameter: u8,
    }

    struct Global {
        address: u64,
        steps: Vec<TypeStep>,
    }

    enum RewriteKind {
        Call,
        CallRegister,
        TailCall,
        NoReturn,
        Always,
        Never,
        Skip,
        Assign,
        Trap,
        Canary,
        Return,
        SystemCall,
        /// These have the size of an element.
        CopyWords,
        Memcpy,
        Memset,
        Fill,
        Strlen,
        Memcmp,
        Copy,
        LowersStack,
        Allocates,
        FindsAllocation,
        Rounds,
        FindsThreadLocal,
        CallsDescriptor,
        KnowsSign,
        LoopsBack,
        MakesRoom,
        /// Its value is the size of an operand, and its register number is 1 for a tail call.
        Divides,
        DividesSigned,
        /// Copies a switch's index aside before the instruction runs.
        SaveIndex,
        /// Jumps through a switch.
        Dispatch,
    }

    /// What an `EXTRACT` operation stands for, by its second operand.
    enum Idiom {
        TrailingZeros,
        SwapBytes,
        ReverseBits,
        /// By its third.
        RotateLeft,
    }

    enum Rounding {
        Down,
        Up,
        TowardZero,
    }

    struct Rewrite {
        address: u64,
        kind: RewriteKind,
        /// A callee's address, a switch's number or a second register's.
        value: u64,
        register_number: u8,
        size: u8,
    }

    /// See `cpp/landings.hh`.
    enum LandingKind {
        Throws,
        /// These go to `target`. The last two do so if the clause, or the saved register, is `value`.
        Jumps,
        JumpsForClause,
        JumpsForValue,
        /// By `value`, or to so far from the saved stack pointer.
        MovesStack,
        SetsStack,
        /// These set the register. The last adds `value` to the stack pointer.
        Catches,
        Selects,
        Clears,
        FindsFrame,
        /// At `value` from the stack pointer.
        CatchesInFrame,
        Stops,
        /// These put the register aside, and get it back.
        Saves,
        Restores,
    }

    /// One step of an exception's way, which is added to an instruction.
    struct Landing {
        address: u64,
        is_early: bool,
        kind: LandingKind,
        register_number: u8,
        value: u64,
        target: u64,
    }

    struct Case {
        value: u32,
        target: u64,
    }

    struct Switch {
        /// The jump itself or, if several share the switch, a free address inside the first.
        address: u64,
        has_index: bool,
        cases: Vec<Case>,
    }

    /// An operation that defines a variable.
    #[derive(Clone)]
    struct Site {
        address: u64,
        /// Empty for a temporary.
        register_name: String,
        /// Its output's offset and size, and Ghidra's number for it.
        offset: u64,
        size: u32,
        code: u8,
    }

    /// A type for the values that these operations define.
    struct Typed {
        sites: Vec<Site>,
        steps: Vec<TypeStep>,
    }

    struct Job {
        entry: u64,
        /// The function's own parameters are as listed, though it is not declared.
        fixes_parameters: bool,
        /// They are where the list says, but their types are left to the core.
        knows_parameters: bool,
        /// The lowest place on the stack that it uses.
        frame_bottom: i32,
        /// So it reads one place twice in a row only if that place can change by itself.
        is_optimised: bool,
        typed: Vec<Typed>,
        wants_pcode: bool,
        /// Take none of our short cuts: a first attempt has failed.
        cautious: bool,
        /// Stores to the stack that nothing seems to read are kept for a few more rounds.
        keeps_stores: bool,
        thumb: bool,
        pinned: Vec<RegisterValue>,
        at_entry: Vec<RegisterValue>,
        functions: Vec<Function>,
        /// The prototypes of single calls, by their instructions' addresses. Sorted.
        calls: Vec<Function>,
        globals: Vec<Global>,
        /// The types of single calls' results, by their instructions' addresses.
        received: Vec<Global>,
        /// The names of the structures that nobody has stated. Sorted.
        inferred: Vec<String>,
        locals: Vec<Value>,
        /// Sorted by name.
        definitions: Vec<Definition>,
        literals: Vec<Literal>,
        /// Sorted.
        mentioned: Vec<u64>,
        /// Where the image is, if it has been moved so that only its addresses lie there.
        displaced: Range,
        /// Those in that range, or among the stand-ins, that are plain numbers after all. Sorted.
        numbers: Vec<u32>,
        /// Sorted by address.
        rewrites: Vec<Rewrite>,
        /// Likewise.
        landings: Vec<Landing>,
        switches: Vec<Switch>,
    }

    enum Origin {
        Parameter,
        /// Holds a value at entry without being a parameter.
        Input,
        /// Left behind by a call without being its result.
        SideEffect,
        Local,
    }

    struct Variable {
        origin: Origin,
        /// The name that a declaration gave it, if any.
        name: String,
        ty: i32,
        /// Empty for the stack and for temporaries.
        register_name: String,
        /// Negative if it is in no register that analysis has a number for.
        register_number: i32,
        size: u32,
        sites: Vec<Site>,
        on_stack: bool,
        stack_offset: i64,
        /// The first instruction that defines it.
        defined_at: u64,
    }

    struct Note {
        address: u64,
        text: String,
    }

    struct Operation {
        address: u64,
        block: u32,
        code: u8,
        /// Negative for none.
        output: i32,
        inputs: Vec<u32>,
    }

    struct Datum {
        size: u32,
        is_constant: bool,
        constant: u64,
        /// Negative for none.
        variable: i32,
        is_input: bool,
        ty: i32,
        /// With the first two, `constant` says where.
        on_stack: bool,
        in_memory: bool,
        is_stack_pointer: bool,
    }

    #[derive(Debug)]
    enum NodeKind {
        // These have no operands.
        Variable,
        Global,
        Frame,
        Register,
        Integer,
        Float,
        Character,
        Text,
        Bool,
        Null,
        Constant,
        // Nor have these, which say something about the node that they are an operand of.
        Type,
        Field,
        Bytes,
        Intrinsic,
        Negate,
        Complement,
        Not,
        AddressOf,
        Dereference,
        Multiply,
        Divide,
        Remainder,
        Add,
        Subtract,
        ShiftLeft,
        ShiftRight,
        Less,
        LessEqual,
        Greater,
        GreaterEqual,
        Equal,
        NotEqual,
        BitAnd,
        BitXor,
        BitOr,
        And,
        Or,
        Assign,
        Cast,
        Member,
        PointerMember,
        Index,
        Call,
        Sequence,
        // Statements, and their parts.
        Expression,
        Return,
        If,
        While,
        DoWhile,
        For,
        Switch,
        Case,
        Label,
        Goto,
        Break,
        Continue,
        Block,
    }

    /// A node of the syntax tree. Its kind says which of the fields count.
    struct Node {
        kind: NodeKind,
        /// How many of the nodes before it that have no parent yet are its operands.
        operands: u32,
        ty: i32,
        has_address: bool,
        address: u64,
        /// A number, an address, an offset, a variable's index or an opcode.
        value: u64,
        real: f64,
        text: String,
        size: u32,
        /// Of an intrinsic's second input, or else of its output.
        other_size: u32,
        /// Ghidra's number for the operation that an operator or a cast's type stands for, or zero.
        code: u8,
        is_negative: bool,
        is_hex: bool,
        is_cut: bool,
    }

    struct Steps {
        steps: Vec<TypeStep>,
    }

    struct Parameter {
        ty: i32,
        /// Negative for none.
        variable: i32,
    }

    struct Heading {
        result: i32,
        parameters: Vec<Parameter>,
        variadic: bool,
    }

    struct Output {
        /// Each `ty` in the rest is an index into these, or negative for none.
        types: Vec<Steps>,
        heading: Heading,
        /// The function's body, in postfix order.
        nodes: Vec<Node>,
        variables: Vec<Variable>,
        notes: Vec<Note>,
        operations: Vec<Operation>,
        values: Vec<Datum>,
    }

    extern "Rust" {
        type Host<'a>;

        /// Says how many bytes were mapped.
        fn read(self: &Host, address: u64, buffer: &mut [u8]) -> usize;
        fn is_mapped(self: &Host, address: u64) -> bool;
        /// Whether something other than the program can see it being read, or change it at any time.
        fn is_device(self: &Host, address: u64) -> bool;
        /// A number as the names of its parts, or nothing if it has none.
        fn spell(constants: &[Constant], number: u64) -> Vec<String>;
        /// Appends the arguments that a format string asks for, and says whether it is one.
        fn format_arguments(self: &Host, callee: &Function, address: u64, to: &mut Vec<Value>) -> bool;
    }

    unsafe extern "C++" {
        include!("ghidra/cpp/bridge.hh");

        type Decompiler;

        fn new_decompiler(specification: &Specification) -> Result<UniquePtr<Decompiler>>;
        fn decompile(self: Pin<&mut Decompiler>, host: &Host, job: &Job) -> Result<Output>;
        /// These two return the instruction's length, or zero if there is none.
        fn lift(
            self: Pin<&mut Decompiler>,
            host: &Host,
            address: u64,
            thumb: bool,
            ops: &mut Vec<PcodeOp>,
        ) -> u8;
        fn text(self: Pin<&mut Decompiler>, host: &Host, address: u64, thumb: bool, text: &mut String) -> u8;
        fn exact(self: Pin<&mut Decompiler>, host: &Host, address: u64, thumb: bool) -> Exact;
        fn start_afresh(self: Pin<&mut Decompiler>);
        fn registers(self: &Decompiler) -> Vec<NamedRegister>;
        fn register_offset(self: &Decompiler, name: &str) -> Result<u64>;
    }
}
