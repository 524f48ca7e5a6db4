// Names for the parts of the tools' results that the page passes around. `schemas.d.ts` has the results themselves.

/** One of several objects. A field that only the others have reads as undefined. */
type OneOf<Each, All extends PropertyKey = Each extends object ? keyof Each : never> = Each extends object
  ? Each & { [Key in Exclude<All, keyof Each>]?: undefined }
  : Each;

type ItemOf<Tool extends keyof Results> = Results[Tool] extends { items: (infer Item)[] } ? Item : never;

interface Page<T> {
  items: T[];
  total: number;
  next_cursor: string | null;
}

type Listing = Results["code_listing"];
/** The page has codes of its own, for when it cannot reach the server. */
type Failure = Omit<NonNullable<Listing["decompile_error"]>, "code"> & { code: string };
type Warning = Listing["warnings"][number];
type Elsewhere = NonNullable<Listing["provider"]>;
type Instruction = Listing["instructions"][number];
type Part = Listing["lines"][number][number];

type Stored = ItemOf<"list_binaries">;
type Opened = Results["open_binary"];
type Named = { address: string } & Partial<
  ItemOf<"list_functions"> & ItemOf<"list_strings"> & Pick<ItemOf<"list_imports">, "library">
>;
type Reference = ItemOf<"xrefs">;
type DataRow = ItemOf<"data_listing">;
type Hit = ItemOf<"search">;
type TypeItem = ItemOf<"list_types">;

type Triage = Results["triage"];
type Finding = Triage["findings"][number];
type Citation = Finding["evidence"][number];
type Examined = Triage["sample"];

type Change = ItemOf<"history">;
type Edit = Change["edits"][number];
type Patch = ItemOf<"list_patches">;
type Versions = Results["show_patch"];
type Version = Versions["before"];
type Previewed = Results["preview_patch"];
type Differences = Results["diff_functions"];
type Difference = ItemOf<"diff_functions">;

type RunItem = ItemOf<"list_runs">;
type RunStatus = Results["run_status"];
type Assignment = RunStatus["request"];
type Usage = RunStatus["usage"];
type Caps = RunStatus["caps"];
type Agent = RunStatus["agents"][number];
type Answer = NonNullable<RunStatus["exchanges"][number]["answer"]>;
type Debate = RunStatus["debates"][number];
type Step = ItemOf<"transcript">;
