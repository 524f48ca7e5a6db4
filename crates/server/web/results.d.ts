// The parts of the tools' results that the page reads.

interface Failure {
  code: string;
  message: string;
  hint?: string | null;
}
interface Page<T> {
  items: T[];
  total: number;
  next_cursor: string | null;
}
interface Warning {
  address?: string | null;
  message: string;
}
interface Elsewhere {
  binary: string;
  file_name: string;
  address: string;
}

interface Stored {
  id: string;
  file_name: string;
  sha256: string;
  size: number;
  arch: string;
  parent: string | null;
}
interface Opened {
  id: string;
  file_name: string;
  sha256: string;
  size: number;
  format: string;
  kind: string;
  arch: string;
  base: string;
  entry: string | null;
  main: string | null;
  function_count: number;
  string_count: number;
  import_count: number;
  export_count: number;
  libraries: string[];
  warnings: Warning[];
}
interface Named {
  address: string;
  name?: string;
  text?: string;
  size?: number;
  kind?: string;
  library?: string | null;
}

interface Citation {
  call: string;
  quote: string;
}
interface Finding {
  id: string;
  kind: string;
  type?: string;
  claim: string;
  value: string;
  artifact: string;
  address: string | null;
  function?: string;
  callers?: string[];
  confidence: string;
  severity: string;
  attack: string[];
  evidence: Citation[];
}
interface Examined {
  file_name: string;
  sha256: string;
  size: number;
  format: string;
  arch: string | null;
  md5: string;
  entropy: number;
  compiler: string | null;
  packer: { name: string } | null;
  signers: { subject: string }[];
  unexamined?: string;
}
interface Triage {
  sample: Examined;
  recovered: Examined[];
  summary: string;
  findings: Finding[];
  verdict: { classification: string; rationale: string; score: number };
  attack: { id: string; name: string | null; tactic: string | null; findings: string[] }[];
  sections: { name: string; address: string; size: number; permissions: string; entropy: number | null }[];
  calls: { id: string; tool: string; artifact: string; arguments: object }[];
  limitations: { stage: string; message: string }[];
}

interface Part {
  text: string;
  address?: string;
  variable?: string;
  type?: string;
}
interface Instruction {
  address: string;
  bytes: string;
  text: string;
  line: number | null;
  mentions: Part[];
  comment: string | null;
}
interface Listing {
  address: string;
  function: string | null;
  name: string;
  type: string | null;
  comment: string | null;
  string: string | null;
  provider: Elsewhere | null;
  lines: Part[][];
  instructions: Instruction[];
  warnings: Warning[];
  decompile_error: Failure | null;
}
interface Reference {
  from: string;
  to: string;
  kind: string;
  function: string | null;
  to_name: string;
  source?: Elsewhere;
}
interface Flow {
  nodes: { address: string; end: string; name: string }[];
  edges: { from: string; to: string; kind: string }[];
}

interface Edit {
  action: string;
  address: string | null;
  variable: string | null;
  subject?: string;
  old: string | null;
  new: string | null;
}
interface Change {
  change: number;
  author: string;
  run: string | null;
  time: string;
  undoes: number | null;
  edits: Edit[];
}
interface Patch {
  patch: string;
  kind: string;
  address: string;
  function: string | null;
  change: number;
  author: string;
  time: string;
  reason: string;
  source: string;
  ended_by: number | null;
}
interface Version {
  bytes: string;
  assembly: string[];
  c: string | null;
}
interface Versions {
  before: Version;
  after: Version;
}
interface Previewed extends Versions {
  preview: string | null;
  checks: { name: string; status: string; detail: string }[];
  comparison: { inputs: number; same: number; different: number } | null;
}
interface Difference {
  status: string;
  address: string | null;
  other_address: string | null;
  name: string;
  diff: string | null;
}
interface Differences extends Page<Difference> {
  unchanged: number;
  changed: number;
  removed: number;
  added: number;
}

interface Usage {
  turns: number;
  total_tokens: number;
  cost_usd: number | null;
}
interface Caps {
  turns: number | null;
  tokens: number | null;
  cost_usd: number | null;
}
interface Assignment {
  command: string;
  question?: string;
  filter?: string | null;
}
interface RunItem {
  run: string;
  started: string;
  state: string;
  is_running: boolean;
  request: Assignment;
}
interface Agent {
  name: string;
  state: string;
  task: string;
  calling: string[];
  steps: number;
  turns: number;
  total_tokens: number;
  standing: string | null;
}
interface Answer {
  text: string;
  claims: { claim: string; evidence: Citation[] }[];
  unsupported: string[];
}
interface Debate {
  name: string;
  is_over: boolean;
  addresses: (string | null)[];
  items: {
    thing: string;
    opening: { agent: string; value: string }[];
    value: string;
    settled_by: string | null;
  }[];
  statements: {
    agent: string;
    values: { item: number; value: string }[];
    reasoning: string;
    evidence: Citation[];
  }[];
  rulings: { value: string; author: string; reason: string }[];
}
interface RunStatus {
  run: string;
  state: string;
  request: Assignment;
  stopped_by: Failure | null;
  done: number;
  total: number;
  usage: Usage;
  caps: Caps;
  exchanges: { question: string; answer: Answer | null }[];
  agents: Agent[];
  debates: Debate[];
}
interface Step {
  agent: string;
  kind: string;
  text?: string;
  thinking?: string;
  flaw?: string | null;
  model?: string;
  how?: string;
  value?: unknown;
  call?: { name: string; arguments: unknown };
  outcome?: { text: string; is_error: boolean; data: { call?: string; artifact?: string } | null };
}

interface Results {
  add_file: { sha256: string; id: string | null };
  annotate: { change: number | null; notes: string[] };
  apply_patch: { patch: string };
  carry_over: { change: number | null };
  code_listing: Listing;
  diff_functions: Differences;
  graph: Flow;
  history: Page<Change>;
  identify: { sha256: string; format: string; size: number };
  list_binaries: Page<Stored>;
  list_exports: Page<Named>;
  list_functions: Page<Named>;
  list_imports: Page<Named>;
  list_patches: Page<Patch>;
  list_runs: Page<RunItem>;
  list_strings: Page<Named>;
  open_binary: Opened;
  preview_patch: Previewed;
  read_memory: { hex: string };
  resume_run: { run: string };
  rule_on_debate: { outcome: string };
  run_status: RunStatus;
  show_patch: Versions;
  start_run: { run: string; function_count: number; estimate: Usage };
  stop_run: { was_running: boolean };
  swarm_settings: { models: Record<string, string>; agents: number; caps: Caps };
  transcript: Page<Step>;
  triage: Triage;
  undo: { change: number; edits: Edit[]; kept: Edit[] };
  xrefs: Page<Reference>;
}
