// Generated from the tools' schemas, by `UPDATE_EXPECT=1 cargo test page_types`.

interface Results {
  open_binary: {
    id: string;
    file_name: string;
    sha256: string;
    size: number;
    format: (("elf" | "pe" | "macho" | "raw" | "intel_hex" | "apk" | "dex" | "jar" | "class" | "coff" | "s_record" | "uf2" | "uimage" | "esp") | "te");
    kind: (("executable" | "library" | "driver" | "firmware" | "static_library" | "uefi" | "core_dump") | "object");
    arch: string;
    base: string;
    entry: (string | null);
    main: (string | null);
    early_functions: string[];
    early_function_count: number;
    function_count: number;
    string_count: number;
    import_count: number;
    export_count: number;
    class_count: number;
    resource_count: number;
    libraries: string[];
    modules: string[];
    source_files: string[];
    source_file_count: number;
    overlay: ({
      offset: string;
      size: number;
    } | null);
    debug_format: ("dwarf" | "pdb" | null);
    side_files: {
      role: ("debug" | "signatures" | "library" | "svd");
      name: string;
      sha256: string;
    }[];
    cached: boolean;
    warnings: {
      address: (string | null);
      message: string;
    }[];
  };
  list_binaries: {
    items: {
      id: string;
      file_name: string;
      sha256: string;
      size: number;
      arch: string;
      parent: (string | null);
    }[];
    total: number;
    next_cursor: (string | null);
  };
  list_files: {
    items: {
      sha256: string;
      file_name: string;
      size: number;
    }[];
    total: number;
    next_cursor: (string | null);
  };
  add_file: {
    sha256: string;
    id: (string | null);
  };
  remove_binary: {
    removed: string[];
    kept: string[];
    freed_bytes: number;
  };
  identify: {
    format: string;
    size: number;
    sha256: string;
    md5: string;
    imphash: (string | null);
    tlsh: (string | null);
    ssdeep: string;
    entropy: number;
    compiler: (string | null);
    packer: ({
      name: string;
      reason: string;
    } | null);
    installer: (string | null);
    build: {
      compiled: (string | null);
      version_information: unknown[][];
      rich_header: ({
        md5: string;
        tools: unknown[][];
      } | null);
      hardening: (string[] | null);
      tls_callbacks: string[];
    };
    signers: {
      subject: string;
      issuer: string;
      thumbprint: string;
      matches_file: boolean;
    }[];
    sections: {
      name: string;
      offset: string;
      size: number;
      entropy: number;
    }[];
    overlay: ({
      offset: string;
      size: number;
    } | null);
    parts: {
      part: string;
      name: string;
      size: number;
      format: (string | null);
    }[];
    warnings: string[];
    yara?: ({
      rule: string;
      tags: string[];
      meta: unknown[][];
      patterns: unknown[][];
    }[] | null);
  };
  extract: {
    sha256: string;
    id: (string | null);
  };
  list_manifest: {
    items: {
      kind: (("package" | "property" | "library" | "permission" | "activity" | "service" | "receiver" | "provider" | "metadata" | "anomaly") | "native");
      name: string;
      value: string;
      address: (string | null);
      exported: (boolean | null);
      permission: (string | null);
      filters: string[];
      text: string;
    }[];
    total: number;
    next_cursor: (string | null);
  };
  list_functions: {
    items: {
      address: string;
      name: string;
      size: number;
      kind: ("code" | "thunk" | "library");
      library?: (string | null);
      doubtful?: boolean;
      symbol?: (string | null);
      token?: (string | null);
      tags?: string[];
    }[];
    total: number;
    next_cursor: (string | null);
  };
  list_strings: {
    items: {
      address: string;
      text: string;
      encoding: (("ascii" | "utf-8" | "utf-16le" | "utf-16be" | "utf-32le" | "utf-32be") | "code-page");
    }[];
    total: number;
    next_cursor: (string | null);
  };
  list_imports: {
    items: {
      name: string;
      address: string;
      library: (string | null);
      provider: ({
        binary: string;
        file_name: string;
        address: string;
      } | null);
    }[];
    total: number;
    next_cursor: (string | null);
  };
  list_exports: {
    items: {
      name: string;
      address: string;
      ordinal: (number | null);
      forwarded_to: (string | null);
    }[];
    total: number;
    next_cursor: (string | null);
  };
  list_sections: {
    items: {
      name: string;
      address: string;
      size: number;
      permissions: string;
      file_offset: (string | null);
    }[];
    total: number;
    next_cursor: (string | null);
  };
  activity: {
    items: {
      address: string;
      function: string;
      function_name: string;
      kind: (("constant" | "instruction") | "call" | "string" | "stack_string" | "decoded_string" | "built_string" | "unpacking" | "bytes" | "com" | "capability");
      text: string;
      strings?: string[];
      sources?: string[];
    }[];
    total: number;
    next_cursor: (string | null);
  };
  list_gaps: {
    items: {
      address: string;
      size: number;
      guess: (("padding" | "text" | "pointers" | "data") | "code" | "high_entropy");
      after: (string | null);
    }[];
    total: number;
    next_cursor: (string | null);
  };
  list_classes: {
    items: {
      name: string;
      address: string;
      bases: string[];
      vtables: {
        address: string;
        offset: number;
        methods: ({
          address: string;
          name: string;
        } | null)[];
      }[];
    }[];
    total: number;
    next_cursor: (string | null);
  };
  list_resources: {
    items: {
      type: string;
      name: string;
      language: number;
      address: string;
      size: number;
      file_offset: (string | null);
    }[];
    total: number;
    next_cursor: (string | null);
  };
  list_types: {
    items: {
      name: string;
      size: number;
      origin: ("user" | "agent" | "debug" | "inferred" | "built_in");
      definition: string;
      keyword: string;
      members: {
        name: string;
        offset: string;
        size: number;
        type: string;
        bits: (number | null);
        is_gap: boolean;
      }[];
    }[];
    total: number;
    next_cursor: (string | null);
  };
  stack_frame: {
    address: string;
    name: string;
    variables: {
      id: string;
      offset: number;
      size: number;
      name: string;
      type: string;
      is_parameter: boolean;
    }[];
  };
  decompile: {
    address: string;
    name: string;
    language: string;
    decompiler: string;
    code: string;
    total_lines: number;
    next_cursor: (string | null);
    variables: {
      id: string;
      name: string;
      type: string;
      is_parameter: boolean;
    }[];
    warnings: {
      address: (string | null);
      message: string;
    }[];
    library?: ({
      binary: string;
      file_name: string;
      address: string;
    } | null);
  };
  disassemble: {
    items: {
      address: string;
      bytes: string;
      text: string;
      note: (string | null);
      comment: (string | null);
      block?: (number | null);
    }[];
    total: number;
    next_cursor: (string | null);
  };
  check: {
    address: string;
    name: string;
    status: ("agrees" | "differs" | "not_run");
    coverage: number;
    runs: number;
    input: ({
      arguments: string[];
      memory: {
        address: string;
        size: number;
        value: string;
      }[];
      call_results: string[];
    } | null);
    difference: ({
      address: string;
      message: string;
    } | null);
    reason: (string | null);
  };
  code_listing: {
    address: string;
    function: (string | null);
    name: string;
    type: (string | null);
    comment: (string | null);
    string: (string | null);
    provider: ({
      binary: string;
      file_name: string;
      address: string;
    } | null);
    lines: {
      text: string;
      address?: (string | null);
      variable?: (string | null);
      type?: (string | null);
      member?: (string | null);
      is_type?: boolean;
    }[][];
    instructions: {
      address: string;
      bytes: string;
      text: string;
      line: (number | null);
      other_lines?: number[];
      mentions: {
        text: string;
        address?: (string | null);
        variable?: (string | null);
        type?: (string | null);
        member?: (string | null);
        is_type?: boolean;
      }[];
      comment: (string | null);
    }[];
    warnings: {
      address: (string | null);
      message: string;
    }[];
    warning_lines: number[];
    decompile_error: ({
      code: ("invalid_argument" | "not_found" | "ambiguous" | "conflict" | "unreadable_file" | "unsupported_file" | "file_too_large" | "timeout" | "decompile_failed" | "worker_failed" | "storage" | "not_allowed" | "budget_spent" | "interrupted" | "model_failed" | "debugger_failed" | "not_supported");
      message: string;
      hint: (string | null);
    } | null);
  };
  data_listing: {
    address: string;
    name: string;
    type: (string | null);
    size: number;
    listed: number;
    before: {
      address: string;
      name: string;
    }[];
    after: {
      address: string;
      name: string;
    }[];
    items: {
      address: string;
      size: number;
      path: string;
      member: (string | null);
      type: (string | null);
      value: string;
      points_to: (string | null);
      label: (string | null);
      comment: (string | null);
    }[];
    total: number;
    next_cursor: (string | null);
  };
  hex_listing: {
    items: {
      file_offset: string;
      hex: string;
      addresses: (string | null)[];
      names: {
        address: string;
        name: string;
      }[];
    }[];
    total: number;
    next_cursor: (string | null);
  };
  function_context: {
    address: string;
    name: string;
    language: string;
    decompiler: string;
    code: string;
    total_lines: number;
    next_cursor: (string | null);
    variables: {
      id: string;
      name: string;
      type: string;
      is_parameter: boolean;
    }[];
    warnings: {
      address: (string | null);
      message: string;
    }[];
    library?: ({
      binary: string;
      file_name: string;
      address: string;
    } | null);
    tags: string[];
    callers: {
      address: string;
      function: (string | null);
      kind: (("call" | "read" | "write") | "jump" | "address" | "pointer");
      code: (string | null);
    }[];
    caller_count: number;
    callees: {
      address: string;
      name: string;
      declaration: (string | null);
      comment: (string | null);
      text: (string | null);
      users: string[];
    }[];
    globals: {
      address: string;
      name: string;
      declaration: (string | null);
      comment: (string | null);
      text: (string | null);
      users: string[];
    }[];
    types: string[];
    used_left_out: number;
    types_left_out: number;
    score: {
      address: (string | null);
      score: number;
      shortfalls: {
        category: string;
        points: number;
        fixable: boolean;
        count: number;
        subjects: string[];
        next_step: string;
      }[];
    };
  };
  xrefs: {
    items: {
      from: string;
      to: string;
      kind: (("call" | "read" | "write") | "jump" | "address" | "pointer");
      possible?: boolean;
      function: (string | null);
      to_name: string;
      code?: (string | null);
      source?: ({
        binary: string;
        file_name: string;
        address: string;
      } | null);
      provider?: ({
        binary: string;
        file_name: string;
        address: string;
      } | null);
    }[];
    total: number;
    next_cursor: (string | null);
  };
  search: {
    items: {
      kind: ("names" | "strings" | "comments" | "tags" | "bookmarks" | "notes" | "types" | "bytes" | "constants" | "instructions" | "code" | "crypto");
      address: (string | null);
      function: (string | null);
      text: string;
      before?: string[];
      after?: string[];
    }[];
    total: (number | null);
    next_cursor: (string | null);
    timed_out: boolean;
    skipped: string[];
  };
  graph: {
    nodes: {
      address: string;
      name: string;
      end?: (string | null);
      instructions?: string[];
    }[];
    edges: {
      from: string;
      to: string;
      kind: string;
    }[];
    truncated: boolean;
    text: (string | null);
  };
  find_flows: {
    items: {
      function: string;
      address: string;
      call: string;
      argument: number;
      is_pointed_to: boolean;
      source: string;
      path: {
        function: string;
        address: string;
        code: string;
      }[];
      guards: {
        function: string;
        address: string;
        code: string;
        holds: (boolean | null);
        covers: boolean;
      }[];
    }[];
    total: number;
    next_cursor: (string | null);
    call_count: number;
    warnings: string[];
  };
  trace: {
    items: {
      function: string;
      address: string;
      depth: number;
      code: string;
      notes: string[];
    }[];
    truncated: boolean;
  };
  propose_struct: {
    declaration: string;
    fields: {
      offset: number;
      size: number;
      type: string;
      reads: number;
      writes: number;
      used_at: string[];
    }[];
  };
  read_memory: {
    address: (string | null);
    file_offset?: (string | null);
    size: number;
    hex: string;
    value?: unknown;
    comment: (string | null);
  };
  convert: {
    hex: string;
    decimal: string;
    signed: string;
    binary: string;
    bytes: string;
    characters: (string | null);
    float: string;
    address?: string;
    rva?: string;
    file_offset?: (string | null);
    runtime_address?: (string | null);
    name?: string;
    section?: (string | null);
  };
  emulate: OneOf<({
    input?: (string | null);
    stop: (("returned" | "written_code" | "step_limit" | "memory_limit" | "invalid_instruction" | "system_call") | "reached" | "exited" | "fault" | "unsupported");
    address: string;
    function: (string | null);
    detail: (string | null);
    steps: number;
    return_value: (string | null);
    return_float: (number | null);
    return_text: (string | null);
    buffers: {
      argument?: (number | null);
      address: string;
      place: string;
      size: number;
      hex: string;
      text: (string | null);
    }[];
    changes: {
      argument?: (number | null);
      address: string;
      place: string;
      size: number;
      hex: string;
      text: (string | null);
    }[];
    change_count: number;
    calls: {
      name: string;
      arguments: string[];
      result: (string | null);
      handled: (("modelled" | "library") | "skipped");
      return_address: string;
    }[];
    call_count: number;
    assumed: {
      name: string;
      result: string;
    }[];
    warnings: string[];
    callees: {
      address: string;
      name: string;
      count: number;
    }[];
    printed: string;
    registers: Record<string, unknown>;
    saved: ({
      binary: string;
      file_name: string;
      address: string;
    } | null);
  } | {
    items: {
      input?: (string | null);
      stop: (("returned" | "written_code" | "step_limit" | "memory_limit" | "invalid_instruction" | "system_call") | "reached" | "exited" | "fault" | "unsupported");
      address: string;
      function: (string | null);
      detail: (string | null);
      steps: number;
      return_value: (string | null);
      return_float: (number | null);
      return_text: (string | null);
      buffers: {
        argument?: (number | null);
        address: string;
        place: string;
        size: number;
        hex: string;
        text: (string | null);
      }[];
      changes: {
        argument?: (number | null);
        address: string;
        place: string;
        size: number;
        hex: string;
        text: (string | null);
      }[];
      change_count: number;
      calls: {
        name: string;
        arguments: string[];
        result: (string | null);
        handled: (("modelled" | "library") | "skipped");
        return_address: string;
      }[];
      call_count: number;
      assumed: {
        name: string;
        result: string;
      }[];
      warnings: string[];
      callees: {
        address: string;
        name: string;
        count: number;
      }[];
      printed: string;
      registers: Record<string, unknown>;
      saved: ({
        binary: string;
        file_name: string;
        address: string;
      } | null);
    }[];
  })>;
  resolve_hashes: {
    items: {
      hash: string;
      names: string[];
    }[];
    tested: number;
    failed: number;
    warnings: string[];
  };
  debug: {
    is_new: boolean;
    device: (string | null);
    base: (string | null);
    items: ({
      command: string;
    } & OneOf<({
      place: {
        runtime: string;
        address: (string | null);
        name: (string | null);
      };
    } | {
      state: {
        reason: string;
        at: ({
          runtime: string;
          address: (string | null);
          name: (string | null);
        } | null);
        instruction: (string | null);
        exit_status: (number | null);
      };
    } | {
      registers: Record<string, unknown>;
    } | {
      memory: {
        at: {
          runtime: string;
          address: (string | null);
          name: (string | null);
        };
        hex: string;
      };
    } | {
      stack: {
        runtime: string;
        address: (string | null);
        name: (string | null);
      }[];
    } | {
      ended: boolean;
    } | {
      error: {
        code: ("invalid_argument" | "not_found" | "ambiguous" | "conflict" | "unreadable_file" | "unsupported_file" | "file_too_large" | "timeout" | "decompile_failed" | "worker_failed" | "storage" | "not_allowed" | "budget_spent" | "interrupted" | "model_failed" | "debugger_failed" | "not_supported");
        message: string;
        hint: (string | null);
      };
    })>)[];
    printed: string;
    is_alive: boolean;
  };
  observe: {
    function: string;
    calls: {
      return_address: {
        runtime: string;
        address: (string | null);
        name: (string | null);
      };
      arguments: {
        name: string;
        value: (string | null);
        float: (number | null);
        is_readable: boolean;
        text: (string | null);
        allocation: ({
          size: number;
          offset: number;
        } | null);
        place: ({
          runtime: string;
          address: (string | null);
          name: (string | null);
        } | null);
      }[];
      has_returned: boolean;
      result: ({
        name: string;
        value: (string | null);
        float: (number | null);
        is_readable: boolean;
        text: (string | null);
        allocation: ({
          size: number;
          offset: number;
        } | null);
        place: ({
          runtime: string;
          address: (string | null);
          name: (string | null);
        } | null);
      } | null);
    }[];
    callees: {
      from: string;
      to: {
        runtime: string;
        address: (string | null);
        name: (string | null);
      };
      count: number;
    }[];
    findings: {
      about: string;
      is_contradiction: boolean;
      message: string;
      call: number;
    }[];
    edits: unknown[];
    state: {
      reason: string;
      at: ({
        runtime: string;
        address: (string | null);
        name: (string | null);
      } | null);
      instruction: (string | null);
      exit_status: (number | null);
    };
    printed: string;
  };
  score: {
    address: (string | null);
    score: number;
    shortfalls: {
      category: string;
      points: number;
      fixable: boolean;
      count: number;
      subjects: string[];
      next_step: string;
    }[];
  };
  annotate: {
    change: (number | null);
    dry_run: boolean;
    edits: {
      action: ("rename" | "comment" | "retype" | "prototype" | "constant" | "declare" | "undeclare" | "tag" | "untag" | "bookmark" | "note" | "function" | "function_size" | "code" | "data" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
      address: (string | null);
      variable: (string | null);
      subject?: (string | null);
      old: (string | null);
      new: (string | null);
      name?: (string | null);
      variable_name?: (string | null);
      default?: (string | null);
    }[];
    notes: string[];
    refused: string[];
    undefined_types: string[];
  };
  undo: {
    change: number;
    undone: (number | null);
    run: (string | null);
    edits: {
      action: ("rename" | "comment" | "retype" | "prototype" | "constant" | "declare" | "undeclare" | "tag" | "untag" | "bookmark" | "note" | "function" | "function_size" | "code" | "data" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
      address: (string | null);
      variable: (string | null);
      subject?: (string | null);
      old: (string | null);
      new: (string | null);
      name?: (string | null);
      variable_name?: (string | null);
      default?: (string | null);
    }[];
    kept: {
      action: ("rename" | "comment" | "retype" | "prototype" | "constant" | "declare" | "undeclare" | "tag" | "untag" | "bookmark" | "note" | "function" | "function_size" | "code" | "data" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
      address: (string | null);
      variable: (string | null);
      subject?: (string | null);
      old: (string | null);
      new: (string | null);
      name?: (string | null);
      variable_name?: (string | null);
      default?: (string | null);
    }[];
  };
  history: {
    items: {
      change: number;
      author: string;
      run: (string | null);
      time: string;
      undoes: (number | null);
      redoes: (number | null);
      undone_by: (number | null);
      edits: {
        action: ("rename" | "comment" | "retype" | "prototype" | "constant" | "declare" | "undeclare" | "tag" | "untag" | "bookmark" | "note" | "function" | "function_size" | "code" | "data" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
        address: (string | null);
        variable: (string | null);
        subject?: (string | null);
        old: (string | null);
        new: (string | null);
        name?: (string | null);
        variable_name?: (string | null);
        default?: (string | null);
      }[];
    }[];
    total: number;
    next_cursor: (string | null);
  };
  preview_patch: {
    preview: (string | null);
    kind: ("bytes" | "assembly" | "inject" | "function");
    address: string;
    function: (string | null);
    code: (string | null);
    replaces: string[];
    before: {
      bytes: string;
      assembly: string[];
      c: (string | null);
    };
    after: {
      bytes: string;
      assembly: string[];
      c: (string | null);
    };
    checks: {
      name: string;
      status: ("passed" | "warning" | "blocked");
      detail: string;
    }[];
    comparison: ({
      inputs: number;
      same: number;
      different: number;
      differences: {
        arguments: string[];
        what: string;
        old: string;
        new: string;
      }[];
      not_run: Record<string, number>;
      skipped_calls: string[];
    } | null);
  };
  apply_patch: {
    change: (number | null);
    patch: string;
    address: string;
  };
  list_patches: {
    items: {
      patch: string;
      kind: ("bytes" | "assembly" | "inject" | "function");
      address: string;
      function: (string | null);
      change: number;
      author: string;
      run: (string | null);
      time: string;
      reason: string;
      source: string;
      ended_by: (number | null);
    }[];
    total: number;
    next_cursor: (string | null);
  };
  show_patch: {
    before: {
      bytes: string;
      assembly: string[];
      c: (string | null);
    };
    after: {
      bytes: string;
      assembly: string[];
      c: (string | null);
    };
  };
  match_functions: {
    items: {
      address: string;
      name: string;
      other_address: string;
      other_name: string;
      confidence: number;
      method: (("symbol" | "hash" | "strings" | "constants" | "call_graph" | "structure") | "given");
      changed: boolean;
      other?: string;
      other_file_name?: string;
    }[];
    total: number;
    next_cursor: (string | null);
  };
  diff_functions: {
    unchanged: number;
    changed: number;
    removed: number;
    added: number;
    items: {
      status: string;
      address: (string | null);
      other_address: (string | null);
      name: string;
      diff: (string | null);
    }[];
    total: number;
    next_cursor: (string | null);
  };
  carry_over: {
    change: (number | null);
    dry_run: boolean;
    edit_count: number;
    edits: {
      action: ("rename" | "comment" | "retype" | "prototype" | "constant" | "declare" | "undeclare" | "tag" | "untag" | "bookmark" | "note" | "function" | "function_size" | "code" | "data" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
      address: (string | null);
      variable: (string | null);
      subject?: (string | null);
      old: (string | null);
      new: (string | null);
      name?: (string | null);
      variable_name?: (string | null);
      default?: (string | null);
    }[];
    conflict_count: number;
    conflicts: {
      action: ("rename" | "comment" | "retype" | "prototype" | "constant" | "declare" | "undeclare" | "tag" | "untag" | "bookmark" | "note" | "function" | "function_size" | "code" | "data" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
      address: (string | null);
      variable: (string | null);
      subject?: (string | null);
      old: (string | null);
      new: (string | null);
      name?: (string | null);
      variable_name?: (string | null);
      default?: (string | null);
    }[];
    skipped_count: number;
    skipped: string[];
  };
  export: {
    path: string;
    format: ("json" | "c" | "ida" | "ghidra" | "from_ida" | "from_ghidra" | "binary");
    count: number;
    failed: number;
    binary?: (string | null);
    warnings: string[];
  };
  import: {
    change: (number | null);
    dry_run: boolean;
    edit_count: number;
    edits: {
      action: ("rename" | "comment" | "retype" | "prototype" | "constant" | "declare" | "undeclare" | "tag" | "untag" | "bookmark" | "note" | "function" | "function_size" | "code" | "data" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
      address: (string | null);
      variable: (string | null);
      subject?: (string | null);
      old: (string | null);
      new: (string | null);
      name?: (string | null);
      variable_name?: (string | null);
      default?: (string | null);
    }[];
    conflict_count: number;
    conflicts: {
      action: ("rename" | "comment" | "retype" | "prototype" | "constant" | "declare" | "undeclare" | "tag" | "untag" | "bookmark" | "note" | "function" | "function_size" | "code" | "data" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
      address: (string | null);
      variable: (string | null);
      subject?: (string | null);
      old: (string | null);
      new: (string | null);
      name?: (string | null);
      variable_name?: (string | null);
      default?: (string | null);
    }[];
    skipped_count: number;
    skipped: string[];
  };
  download: {
    file_name: string;
    size: number;
    base64: string;
    warnings: string[];
  };
  triage: {
    schema: number;
    engine: string;
    sample: {
      file_name: string;
      sha256: string;
      size: number;
      format: string;
      kind: ((("executable" | "library" | "driver" | "firmware" | "static_library" | "uefi" | "core_dump") | "object") | null);
      arch: (string | null);
      base: (string | null);
      entry: (string | null);
      main: (string | null);
      function_count: number;
      string_count: number;
      export_count: number;
      libraries: string[];
      md5: string;
      imphash: (string | null);
      tlsh: (string | null);
      ssdeep: string;
      entropy: number;
      compiler: (string | null);
      packer: ({
        name: string;
        reason: string;
      } | null);
      installer: (string | null);
      build: {
        compiled: (string | null);
        version_information: unknown[][];
        rich_header: ({
          md5: string;
          tools: unknown[][];
        } | null);
        hardening: (string[] | null);
        tls_callbacks: string[];
      };
      signers: {
        subject: string;
        issuer: string;
        thumbprint: string;
        matches_file: boolean;
      }[];
      overlay: ({
        offset: string;
        size: number;
      } | null);
      parent?: (string | null);
      unexamined?: (string | null);
    };
    verdict: {
      classification: ("nothing_found" | "suspicious" | "malicious" | "undetermined");
      rationale: string;
      score: number;
      suspicious_from: number;
      malicious_from: number;
      reasons: string[];
      author?: (string | null);
    };
    summary: string;
    sections: {
      name: string;
      address: string;
      size: number;
      permissions: string;
      entropy: (number | null);
    }[];
    imports: {
      name: string;
      library: (string | null);
    }[];
    recovered: {
      file_name: string;
      sha256: string;
      size: number;
      format: string;
      kind: ((("executable" | "library" | "driver" | "firmware" | "static_library" | "uefi" | "core_dump") | "object") | null);
      arch: (string | null);
      base: (string | null);
      entry: (string | null);
      main: (string | null);
      function_count: number;
      string_count: number;
      export_count: number;
      libraries: string[];
      md5: string;
      imphash: (string | null);
      tlsh: (string | null);
      ssdeep: string;
      entropy: number;
      compiler: (string | null);
      packer: ({
        name: string;
        reason: string;
      } | null);
      installer: (string | null);
      build: {
        compiled: (string | null);
        version_information: unknown[][];
        rich_header: ({
          md5: string;
          tools: unknown[][];
        } | null);
        hardening: (string[] | null);
        tls_callbacks: string[];
      };
      signers: {
        subject: string;
        issuer: string;
        thumbprint: string;
        matches_file: boolean;
      }[];
      overlay: ({
        offset: string;
        size: number;
      } | null);
      parent?: (string | null);
      unexamined?: (string | null);
    }[];
    findings: {
      id: string;
      kind: (("behavior" | "network_ioc" | "host_ioc" | "yara" | "prompt_injection" | "hidden_string" | "notable_string" | "notable_function") | "metadata" | "capability");
      type?: (string | null);
      claim: string;
      value: string;
      artifact: string;
      address: (string | null);
      function?: (string | null);
      callers?: string[];
      confidence: ("low" | "medium" | "high");
      severity: ("info" | "low" | "medium" | "high");
      rule?: (string | null);
      attack: string[];
      mbc?: string[];
      recovered?: boolean;
      evidence: {
        call: string;
        quote: string;
      }[];
      author?: (string | null);
    }[];
    attack: {
      id: string;
      name: (string | null);
      tactic: (string | null);
      findings: string[];
    }[];
    calls: {
      id: string;
      tool: string;
      artifact: string;
      arguments: Record<string, unknown>;
      edits?: {
        entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
        rva: string;
        key: string;
        value: string;
      }[];
      as_text?: boolean;
    }[];
    artifacts: {
      sha256: string;
      parent: (string | null);
      recipe: unknown;
      open_options: {
        arch: (string | null);
        base: (string | null);
        entry: (string | null);
        slice: (string | null);
        layout: (("file" | "memory" | "raw") | null);
        side_files: {
          role: ("debug" | "signatures" | "library" | "svd");
          name: string;
          sha256: string;
        }[];
        origin: ({
          parent: string;
          recipe: string;
        } | null);
        regions: string[];
        code_page: (string | null);
      };
      edits: {
        entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
        rva: string;
        key: string;
        value: string;
      }[];
    }[];
    limitations: {
      stage: string;
      message: string;
    }[];
    incomplete: string[];
    validation: {
      accepted: number;
      rejected: number;
    };
    reviews: {
      author: string;
      action: ("added" | "weakened" | "rejected" | "overruled");
      subject: string;
      reason: string;
      withdrawn?: ({
        id: string;
        kind: (("behavior" | "network_ioc" | "host_ioc" | "yara" | "prompt_injection" | "hidden_string" | "notable_string" | "notable_function") | "metadata" | "capability");
        type?: (string | null);
        claim: string;
        value: string;
        artifact: string;
        address: (string | null);
        function?: (string | null);
        callers?: string[];
        confidence: ("low" | "medium" | "high");
        severity: ("info" | "low" | "medium" | "high");
        rule?: (string | null);
        attack: string[];
        mbc?: string[];
        recovered?: boolean;
        evidence: {
          call: string;
          quote: string;
        }[];
        author?: (string | null);
      } | null);
    }[];
    usage: {
      turns: number;
      total_tokens: number;
      cost_usd: (number | null);
      partial: boolean;
      by_model: {
        model: string;
        turns: number;
        input_tokens: number;
        cached_tokens: number;
        cache_write_tokens: number;
        output_tokens: number;
        thinking_tokens: number;
        estimated_turns: number;
        unreconciled_turns: number;
        total_tokens: number;
        cost_usd: (number | null);
      }[];
    };
    yara_sha256?: (string | null);
    capa_sha256?: (string | null);
    fingerprint?: (string | null);
    source?: (string | null);
  };
  triage_with_model: {
    schema: number;
    engine: string;
    sample: {
      file_name: string;
      sha256: string;
      size: number;
      format: string;
      kind: ((("executable" | "library" | "driver" | "firmware" | "static_library" | "uefi" | "core_dump") | "object") | null);
      arch: (string | null);
      base: (string | null);
      entry: (string | null);
      main: (string | null);
      function_count: number;
      string_count: number;
      export_count: number;
      libraries: string[];
      md5: string;
      imphash: (string | null);
      tlsh: (string | null);
      ssdeep: string;
      entropy: number;
      compiler: (string | null);
      packer: ({
        name: string;
        reason: string;
      } | null);
      installer: (string | null);
      build: {
        compiled: (string | null);
        version_information: unknown[][];
        rich_header: ({
          md5: string;
          tools: unknown[][];
        } | null);
        hardening: (string[] | null);
        tls_callbacks: string[];
      };
      signers: {
        subject: string;
        issuer: string;
        thumbprint: string;
        matches_file: boolean;
      }[];
      overlay: ({
        offset: string;
        size: number;
      } | null);
      parent?: (string | null);
      unexamined?: (string | null);
    };
    verdict: {
      classification: ("nothing_found" | "suspicious" | "malicious" | "undetermined");
      rationale: string;
      score: number;
      suspicious_from: number;
      malicious_from: number;
      reasons: string[];
      author?: (string | null);
    };
    summary: string;
    sections: {
      name: string;
      address: string;
      size: number;
      permissions: string;
      entropy: (number | null);
    }[];
    imports: {
      name: string;
      library: (string | null);
    }[];
    recovered: {
      file_name: string;
      sha256: string;
      size: number;
      format: string;
      kind: ((("executable" | "library" | "driver" | "firmware" | "static_library" | "uefi" | "core_dump") | "object") | null);
      arch: (string | null);
      base: (string | null);
      entry: (string | null);
      main: (string | null);
      function_count: number;
      string_count: number;
      export_count: number;
      libraries: string[];
      md5: string;
      imphash: (string | null);
      tlsh: (string | null);
      ssdeep: string;
      entropy: number;
      compiler: (string | null);
      packer: ({
        name: string;
        reason: string;
      } | null);
      installer: (string | null);
      build: {
        compiled: (string | null);
        version_information: unknown[][];
        rich_header: ({
          md5: string;
          tools: unknown[][];
        } | null);
        hardening: (string[] | null);
        tls_callbacks: string[];
      };
      signers: {
        subject: string;
        issuer: string;
        thumbprint: string;
        matches_file: boolean;
      }[];
      overlay: ({
        offset: string;
        size: number;
      } | null);
      parent?: (string | null);
      unexamined?: (string | null);
    }[];
    findings: {
      id: string;
      kind: (("behavior" | "network_ioc" | "host_ioc" | "yara" | "prompt_injection" | "hidden_string" | "notable_string" | "notable_function") | "metadata" | "capability");
      type?: (string | null);
      claim: string;
      value: string;
      artifact: string;
      address: (string | null);
      function?: (string | null);
      callers?: string[];
      confidence: ("low" | "medium" | "high");
      severity: ("info" | "low" | "medium" | "high");
      rule?: (string | null);
      attack: string[];
      mbc?: string[];
      recovered?: boolean;
      evidence: {
        call: string;
        quote: string;
      }[];
      author?: (string | null);
    }[];
    attack: {
      id: string;
      name: (string | null);
      tactic: (string | null);
      findings: string[];
    }[];
    calls: {
      id: string;
      tool: string;
      artifact: string;
      arguments: Record<string, unknown>;
      edits?: {
        entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
        rva: string;
        key: string;
        value: string;
      }[];
      as_text?: boolean;
    }[];
    artifacts: {
      sha256: string;
      parent: (string | null);
      recipe: unknown;
      open_options: {
        arch: (string | null);
        base: (string | null);
        entry: (string | null);
        slice: (string | null);
        layout: (("file" | "memory" | "raw") | null);
        side_files: {
          role: ("debug" | "signatures" | "library" | "svd");
          name: string;
          sha256: string;
        }[];
        origin: ({
          parent: string;
          recipe: string;
        } | null);
        regions: string[];
        code_page: (string | null);
      };
      edits: {
        entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
        rva: string;
        key: string;
        value: string;
      }[];
    }[];
    limitations: {
      stage: string;
      message: string;
    }[];
    incomplete: string[];
    validation: {
      accepted: number;
      rejected: number;
    };
    reviews: {
      author: string;
      action: ("added" | "weakened" | "rejected" | "overruled");
      subject: string;
      reason: string;
      withdrawn?: ({
        id: string;
        kind: (("behavior" | "network_ioc" | "host_ioc" | "yara" | "prompt_injection" | "hidden_string" | "notable_string" | "notable_function") | "metadata" | "capability");
        type?: (string | null);
        claim: string;
        value: string;
        artifact: string;
        address: (string | null);
        function?: (string | null);
        callers?: string[];
        confidence: ("low" | "medium" | "high");
        severity: ("info" | "low" | "medium" | "high");
        rule?: (string | null);
        attack: string[];
        mbc?: string[];
        recovered?: boolean;
        evidence: {
          call: string;
          quote: string;
        }[];
        author?: (string | null);
      } | null);
    }[];
    usage: {
      turns: number;
      total_tokens: number;
      cost_usd: (number | null);
      partial: boolean;
      by_model: {
        model: string;
        turns: number;
        input_tokens: number;
        cached_tokens: number;
        cache_write_tokens: number;
        output_tokens: number;
        thinking_tokens: number;
        estimated_turns: number;
        unreconciled_turns: number;
        total_tokens: number;
        cost_usd: (number | null);
      }[];
    };
    yara_sha256?: (string | null);
    capa_sha256?: (string | null);
    fingerprint?: (string | null);
    source?: (string | null);
  };
  kept_report: {
    report: ({
      schema: number;
      engine: string;
      sample: {
        file_name: string;
        sha256: string;
        size: number;
        format: string;
        kind: ((("executable" | "library" | "driver" | "firmware" | "static_library" | "uefi" | "core_dump") | "object") | null);
        arch: (string | null);
        base: (string | null);
        entry: (string | null);
        main: (string | null);
        function_count: number;
        string_count: number;
        export_count: number;
        libraries: string[];
        md5: string;
        imphash: (string | null);
        tlsh: (string | null);
        ssdeep: string;
        entropy: number;
        compiler: (string | null);
        packer: ({
          name: string;
          reason: string;
        } | null);
        installer: (string | null);
        build: {
          compiled: (string | null);
          version_information: unknown[][];
          rich_header: ({
            md5: string;
            tools: unknown[][];
          } | null);
          hardening: (string[] | null);
          tls_callbacks: string[];
        };
        signers: {
          subject: string;
          issuer: string;
          thumbprint: string;
          matches_file: boolean;
        }[];
        overlay: ({
          offset: string;
          size: number;
        } | null);
        parent?: (string | null);
        unexamined?: (string | null);
      };
      verdict: {
        classification: ("nothing_found" | "suspicious" | "malicious" | "undetermined");
        rationale: string;
        score: number;
        suspicious_from: number;
        malicious_from: number;
        reasons: string[];
        author?: (string | null);
      };
      summary: string;
      sections: {
        name: string;
        address: string;
        size: number;
        permissions: string;
        entropy: (number | null);
      }[];
      imports: {
        name: string;
        library: (string | null);
      }[];
      recovered: {
        file_name: string;
        sha256: string;
        size: number;
        format: string;
        kind: ((("executable" | "library" | "driver" | "firmware" | "static_library" | "uefi" | "core_dump") | "object") | null);
        arch: (string | null);
        base: (string | null);
        entry: (string | null);
        main: (string | null);
        function_count: number;
        string_count: number;
        export_count: number;
        libraries: string[];
        md5: string;
        imphash: (string | null);
        tlsh: (string | null);
        ssdeep: string;
        entropy: number;
        compiler: (string | null);
        packer: ({
          name: string;
          reason: string;
        } | null);
        installer: (string | null);
        build: {
          compiled: (string | null);
          version_information: unknown[][];
          rich_header: ({
            md5: string;
            tools: unknown[][];
          } | null);
          hardening: (string[] | null);
          tls_callbacks: string[];
        };
        signers: {
          subject: string;
          issuer: string;
          thumbprint: string;
          matches_file: boolean;
        }[];
        overlay: ({
          offset: string;
          size: number;
        } | null);
        parent?: (string | null);
        unexamined?: (string | null);
      }[];
      findings: {
        id: string;
        kind: (("behavior" | "network_ioc" | "host_ioc" | "yara" | "prompt_injection" | "hidden_string" | "notable_string" | "notable_function") | "metadata" | "capability");
        type?: (string | null);
        claim: string;
        value: string;
        artifact: string;
        address: (string | null);
        function?: (string | null);
        callers?: string[];
        confidence: ("low" | "medium" | "high");
        severity: ("info" | "low" | "medium" | "high");
        rule?: (string | null);
        attack: string[];
        mbc?: string[];
        recovered?: boolean;
        evidence: {
          call: string;
          quote: string;
        }[];
        author?: (string | null);
      }[];
      attack: {
        id: string;
        name: (string | null);
        tactic: (string | null);
        findings: string[];
      }[];
      calls: {
        id: string;
        tool: string;
        artifact: string;
        arguments: Record<string, unknown>;
        edits?: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          value: string;
        }[];
        as_text?: boolean;
      }[];
      artifacts: {
        sha256: string;
        parent: (string | null);
        recipe: unknown;
        open_options: {
          arch: (string | null);
          base: (string | null);
          entry: (string | null);
          slice: (string | null);
          layout: (("file" | "memory" | "raw") | null);
          side_files: {
            role: ("debug" | "signatures" | "library" | "svd");
            name: string;
            sha256: string;
          }[];
          origin: ({
            parent: string;
            recipe: string;
          } | null);
          regions: string[];
          code_page: (string | null);
        };
        edits: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          value: string;
        }[];
      }[];
      limitations: {
        stage: string;
        message: string;
      }[];
      incomplete: string[];
      validation: {
        accepted: number;
        rejected: number;
      };
      reviews: {
        author: string;
        action: ("added" | "weakened" | "rejected" | "overruled");
        subject: string;
        reason: string;
        withdrawn?: ({
          id: string;
          kind: (("behavior" | "network_ioc" | "host_ioc" | "yara" | "prompt_injection" | "hidden_string" | "notable_string" | "notable_function") | "metadata" | "capability");
          type?: (string | null);
          claim: string;
          value: string;
          artifact: string;
          address: (string | null);
          function?: (string | null);
          callers?: string[];
          confidence: ("low" | "medium" | "high");
          severity: ("info" | "low" | "medium" | "high");
          rule?: (string | null);
          attack: string[];
          mbc?: string[];
          recovered?: boolean;
          evidence: {
            call: string;
            quote: string;
          }[];
          author?: (string | null);
        } | null);
      }[];
      usage: {
        turns: number;
        total_tokens: number;
        cost_usd: (number | null);
        partial: boolean;
        by_model: {
          model: string;
          turns: number;
          input_tokens: number;
          cached_tokens: number;
          cache_write_tokens: number;
          output_tokens: number;
          thinking_tokens: number;
          estimated_turns: number;
          unreconciled_turns: number;
          total_tokens: number;
          cost_usd: (number | null);
        }[];
      };
      yara_sha256?: (string | null);
      capa_sha256?: (string | null);
      fingerprint?: (string | null);
      source?: (string | null);
    } | null);
  };
  download_report: {
    file_name: string;
    size: number;
    base64: string;
    warnings: string[];
  };
  list_runs: {
    items: {
      run: string;
      started: string;
      state: (("finished" | "undone") | "open");
      is_running: boolean;
      request: OneOf<({
        command: "ask";
        question: string;
        others: string[];
      } | {
        command: "document";
        filter: (string | null);
        limit: (number | null);
        top_down: boolean;
        redo: boolean;
      })>;
      summary: ({
        run: string;
        error?: ({
          code: ("invalid_argument" | "not_found" | "ambiguous" | "conflict" | "unreadable_file" | "unsupported_file" | "file_too_large" | "timeout" | "decompile_failed" | "worker_failed" | "storage" | "not_allowed" | "budget_spent" | "interrupted" | "model_failed" | "debugger_failed" | "not_supported");
          message: string;
          hint: (string | null);
        } | null);
        edit_count: number;
        debates: {
          name: string;
          items: {
            entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
            rva: string;
            key: string;
            thing: string;
            opening: {
              agent: string;
              value: string;
            }[];
            value: string;
            settled_by: ("agreement" | "ruling" | "analyst" | null);
          }[];
          statements: {
            agent: string;
            values: {
              item: number;
              value: string;
            }[];
            reasoning: string;
            evidence: {
              call: string;
              quote: string;
            }[];
          }[];
        }[];
        usage: {
          turns: number;
          total_tokens: number;
          cost_usd: (number | null);
          partial: boolean;
          by_model: {
            model: string;
            turns: number;
            input_tokens: number;
            cached_tokens: number;
            cache_write_tokens: number;
            output_tokens: number;
            thinking_tokens: number;
            estimated_turns: number;
            unreconciled_turns: number;
            total_tokens: number;
            cost_usd: (number | null);
          }[];
        };
        profile: {
          by_model: Record<string, {
            calls: number;
            seconds: number;
          }>;
          by_tool: Record<string, {
            calls: number;
            seconds: number;
          }>;
        };
        seconds: number;
      } | null);
    }[];
    total: number;
    next_cursor: (string | null);
  };
  transcript: {
    items: ({
      agent: string;
    } & OneOf<({
      kind: "told";
      text: string;
    } | {
      kind: "prompted";
      text: string;
    } | {
      kind: "replied";
      model: string;
      text: string;
      thinking: string;
      calls: {
        id: string;
        name: string;
        arguments: unknown;
      }[];
      flaw: (string | null);
      is_refusal: boolean;
      preamble: number;
      api: string;
      native: unknown;
      tokens: {
        input_tokens: number;
        cached_tokens: number;
        cache_write_tokens: number;
        output_tokens: number;
        thinking_tokens: number;
        estimated_turns: number;
        unreconciled_turns: number;
      };
      cost_usd: (number | null);
      seconds: number;
    } | {
      kind: "called";
      call: {
        id: string;
        name: string;
        arguments: unknown;
      };
      outcome: {
        text: string;
        is_error: boolean;
        concludes: boolean;
        data: unknown;
        seconds: number;
      };
    } | {
      kind: "compacted";
      text: string;
      summary: ({
        model: string;
        text: string;
        thinking: string;
        calls: {
          id: string;
          name: string;
          arguments: unknown;
        }[];
        flaw: (string | null);
        is_refusal: boolean;
        preamble: number;
        api: string;
        native: unknown;
        tokens: {
          input_tokens: number;
          cached_tokens: number;
          cache_write_tokens: number;
          output_tokens: number;
          thinking_tokens: number;
          estimated_turns: number;
          unreconciled_turns: number;
        };
        cost_usd: (number | null);
        seconds: number;
      } | null);
    } | ({
      kind: "ended";
    } & OneOf<({
      how: "concluded";
      value: unknown;
    } | {
      how: "said";
      value: string;
    } | {
      how: "failed";
      value: string;
    } | {
      how: "rejected";
      value: string;
    })>))>)[];
    total: number;
    next_cursor: (string | null);
  };
  run_status: {
    run: string;
    state: ("running" | "stopping" | "stopped" | "finished" | "failed" | "undone");
    request: OneOf<({
      command: "ask";
      question: string;
      others: string[];
    } | {
      command: "document";
      filter: (string | null);
      limit: (number | null);
      top_down: boolean;
      redo: boolean;
    })>;
    stopped_by: ({
      code: ("invalid_argument" | "not_found" | "ambiguous" | "conflict" | "unreadable_file" | "unsupported_file" | "file_too_large" | "timeout" | "decompile_failed" | "worker_failed" | "storage" | "not_allowed" | "budget_spent" | "interrupted" | "model_failed" | "debugger_failed" | "not_supported");
      message: string;
      hint: (string | null);
    } | null);
    delay: (string | null);
    shortfalls: string[];
    done: number;
    total: number;
    usage: {
      turns: number;
      total_tokens: number;
      cost_usd: (number | null);
      partial: boolean;
      by_model: {
        model: string;
        turns: number;
        input_tokens: number;
        cached_tokens: number;
        cache_write_tokens: number;
        output_tokens: number;
        thinking_tokens: number;
        estimated_turns: number;
        unreconciled_turns: number;
        total_tokens: number;
        cost_usd: (number | null);
      }[];
    };
    caps: {
      turns: (number | null);
      tokens: (number | null);
      cost_usd: (number | null);
    };
    exchanges: {
      question: string;
      answer: ({
        text: string;
        claims: {
          claim: string;
          evidence: {
            call: string;
            quote: string;
          }[];
        }[];
        unsupported: string[];
      } | null);
    }[];
    agents: {
      name: string;
      state: ("running" | "stopping" | "stopped" | "finished" | "failed" | "undone");
      task: string;
      calling: string[];
      steps: number;
      turns: number;
      total_tokens: number;
      standing: ((("approved" | "rejected" | "failed") | "ungraded") | null);
    }[];
    debates: {
      name: string;
      items: {
        entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
        rva: string;
        key: string;
        thing: string;
        opening: {
          agent: string;
          value: string;
        }[];
        value: string;
        settled_by: ("agreement" | "ruling" | "analyst" | null);
      }[];
      statements: {
        agent: string;
        values: {
          item: number;
          value: string;
        }[];
        reasoning: string;
        evidence: {
          call: string;
          quote: string;
        }[];
      }[];
      is_over: boolean;
      addresses: (string | null)[];
      rulings: {
        about: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
        };
        value: string;
        author: string;
        reason: string;
      }[];
    }[];
  };
  swarm_settings: {
    models: Record<string, string>;
    agents: number;
    caps: {
      turns: (number | null);
      tokens: (number | null);
      cost_usd: (number | null);
    };
  };
  start_run: OneOf<({
    run: string;
    notes: string[];
  } | {
    function_count: number;
    functions: {
      address: string;
      name: string;
    }[];
    longest_chain: number;
    model: (string | null);
    estimate: {
      turns: number;
      total_tokens: number;
      cost_usd: (number | null);
      partial: boolean;
      by_model: {
        model: string;
        turns: number;
        input_tokens: number;
        cached_tokens: number;
        cache_write_tokens: number;
        output_tokens: number;
        thinking_tokens: number;
        estimated_turns: number;
        unreconciled_turns: number;
        total_tokens: number;
        cost_usd: (number | null);
      }[];
    };
  })>;
  resume_run: OneOf<({
    run: string;
    notes: string[];
  } | {
    function_count: number;
    functions: {
      address: string;
      name: string;
    }[];
    longest_chain: number;
    model: (string | null);
    estimate: {
      turns: number;
      total_tokens: number;
      cost_usd: (number | null);
      partial: boolean;
      by_model: {
        model: string;
        turns: number;
        input_tokens: number;
        cached_tokens: number;
        cache_write_tokens: number;
        output_tokens: number;
        thinking_tokens: number;
        estimated_turns: number;
        unreconciled_turns: number;
        total_tokens: number;
        cost_usd: (number | null);
      }[];
    };
  })>;
  stop_run: {
    run: string;
    was_running: boolean;
  };
  rule_on_debate: {
    change: (number | null);
    outcome: string;
  };
  start_analysis_session: {
    session_id: string;
    success: boolean;
    background_mode: boolean;
    agents_spawned: number;
    session_status: {
      active: boolean;
      last_activity_seconds_ago: number;
    };
    response: ({
      schema: number;
      engine: string;
      sample: {
        file_name: string;
        sha256: string;
      };
      question: string;
      answer: (string | null);
      findings: {
        claim: string;
        evidence: {
          call: string;
          quote: string;
        }[];
      }[];
      unsupported: string[];
      calls: {
        id: string;
        tool: string;
        artifact: string;
        arguments: Record<string, unknown>;
        edits?: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          value: string;
        }[];
        as_text?: boolean;
      }[];
      artifacts: {
        sha256: string;
        parent: (string | null);
        recipe: unknown;
        open_options: {
          arch: (string | null);
          base: (string | null);
          entry: (string | null);
          slice: (string | null);
          layout: (("file" | "memory" | "raw") | null);
          side_files: {
            role: ("debug" | "signatures" | "library" | "svd");
            name: string;
            sha256: string;
          }[];
          origin: ({
            parent: string;
            recipe: string;
          } | null);
          regions: string[];
          code_page: (string | null);
        };
        edits: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          value: string;
        }[];
      }[];
      specialists: {
        name: string;
        task: string;
        standing: (("approved" | "rejected" | "failed") | "ungraded");
        objections: string[];
        findings: ({
          text: string;
          claims: {
            claim: string;
            evidence: {
              call: string;
              quote: string;
            }[];
          }[];
          unsupported: string[];
        } | null);
      }[];
      path: (string | null);
      files: string[];
      run: string;
      error?: ({
        code: ("invalid_argument" | "not_found" | "ambiguous" | "conflict" | "unreadable_file" | "unsupported_file" | "file_too_large" | "timeout" | "decompile_failed" | "worker_failed" | "storage" | "not_allowed" | "budget_spent" | "interrupted" | "model_failed" | "debugger_failed" | "not_supported");
        message: string;
        hint: (string | null);
      } | null);
      edit_count: number;
      debates: {
        name: string;
        items: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          thing: string;
          opening: {
            agent: string;
            value: string;
          }[];
          value: string;
          settled_by: ("agreement" | "ruling" | "analyst" | null);
        }[];
        statements: {
          agent: string;
          values: {
            item: number;
            value: string;
          }[];
          reasoning: string;
          evidence: {
            call: string;
            quote: string;
          }[];
        }[];
      }[];
      usage: {
        turns: number;
        total_tokens: number;
        cost_usd: (number | null);
        partial: boolean;
        by_model: {
          model: string;
          turns: number;
          input_tokens: number;
          cached_tokens: number;
          cache_write_tokens: number;
          output_tokens: number;
          thinking_tokens: number;
          estimated_turns: number;
          unreconciled_turns: number;
          total_tokens: number;
          cost_usd: (number | null);
        }[];
      };
      profile: {
        by_model: Record<string, {
          calls: number;
          seconds: number;
        }>;
        by_tool: Record<string, {
          calls: number;
          seconds: number;
        }>;
      };
      seconds: number;
    } | null);
  };
  send_message: {
    session_id: string;
    success: boolean;
    background_mode: boolean;
    agents_spawned: number;
    session_status: {
      active: boolean;
      last_activity_seconds_ago: number;
    };
    response: ({
      schema: number;
      engine: string;
      sample: {
        file_name: string;
        sha256: string;
      };
      question: string;
      answer: (string | null);
      findings: {
        claim: string;
        evidence: {
          call: string;
          quote: string;
        }[];
      }[];
      unsupported: string[];
      calls: {
        id: string;
        tool: string;
        artifact: string;
        arguments: Record<string, unknown>;
        edits?: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          value: string;
        }[];
        as_text?: boolean;
      }[];
      artifacts: {
        sha256: string;
        parent: (string | null);
        recipe: unknown;
        open_options: {
          arch: (string | null);
          base: (string | null);
          entry: (string | null);
          slice: (string | null);
          layout: (("file" | "memory" | "raw") | null);
          side_files: {
            role: ("debug" | "signatures" | "library" | "svd");
            name: string;
            sha256: string;
          }[];
          origin: ({
            parent: string;
            recipe: string;
          } | null);
          regions: string[];
          code_page: (string | null);
        };
        edits: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          value: string;
        }[];
      }[];
      specialists: {
        name: string;
        task: string;
        standing: (("approved" | "rejected" | "failed") | "ungraded");
        objections: string[];
        findings: ({
          text: string;
          claims: {
            claim: string;
            evidence: {
              call: string;
              quote: string;
            }[];
          }[];
          unsupported: string[];
        } | null);
      }[];
      path: (string | null);
      files: string[];
      run: string;
      error?: ({
        code: ("invalid_argument" | "not_found" | "ambiguous" | "conflict" | "unreadable_file" | "unsupported_file" | "file_too_large" | "timeout" | "decompile_failed" | "worker_failed" | "storage" | "not_allowed" | "budget_spent" | "interrupted" | "model_failed" | "debugger_failed" | "not_supported");
        message: string;
        hint: (string | null);
      } | null);
      edit_count: number;
      debates: {
        name: string;
        items: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          thing: string;
          opening: {
            agent: string;
            value: string;
          }[];
          value: string;
          settled_by: ("agreement" | "ruling" | "analyst" | null);
        }[];
        statements: {
          agent: string;
          values: {
            item: number;
            value: string;
          }[];
          reasoning: string;
          evidence: {
            call: string;
            quote: string;
          }[];
        }[];
      }[];
      usage: {
        turns: number;
        total_tokens: number;
        cost_usd: (number | null);
        partial: boolean;
        by_model: {
          model: string;
          turns: number;
          input_tokens: number;
          cached_tokens: number;
          cache_write_tokens: number;
          output_tokens: number;
          thinking_tokens: number;
          estimated_turns: number;
          unreconciled_turns: number;
          total_tokens: number;
          cost_usd: (number | null);
        }[];
      };
      profile: {
        by_model: Record<string, {
          calls: number;
          seconds: number;
        }>;
        by_tool: Record<string, {
          calls: number;
          seconds: number;
        }>;
      };
      seconds: number;
    } | null);
  };
  wait_for_response: {
    session_id: string;
    success: boolean;
    background_mode: boolean;
    agents_spawned: number;
    session_status: {
      active: boolean;
      last_activity_seconds_ago: number;
    };
    response: ({
      schema: number;
      engine: string;
      sample: {
        file_name: string;
        sha256: string;
      };
      question: string;
      answer: (string | null);
      findings: {
        claim: string;
        evidence: {
          call: string;
          quote: string;
        }[];
      }[];
      unsupported: string[];
      calls: {
        id: string;
        tool: string;
        artifact: string;
        arguments: Record<string, unknown>;
        edits?: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          value: string;
        }[];
        as_text?: boolean;
      }[];
      artifacts: {
        sha256: string;
        parent: (string | null);
        recipe: unknown;
        open_options: {
          arch: (string | null);
          base: (string | null);
          entry: (string | null);
          slice: (string | null);
          layout: (("file" | "memory" | "raw") | null);
          side_files: {
            role: ("debug" | "signatures" | "library" | "svd");
            name: string;
            sha256: string;
          }[];
          origin: ({
            parent: string;
            recipe: string;
          } | null);
          regions: string[];
          code_page: (string | null);
        };
        edits: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          value: string;
        }[];
      }[];
      specialists: {
        name: string;
        task: string;
        standing: (("approved" | "rejected" | "failed") | "ungraded");
        objections: string[];
        findings: ({
          text: string;
          claims: {
            claim: string;
            evidence: {
              call: string;
              quote: string;
            }[];
          }[];
          unsupported: string[];
        } | null);
      }[];
      path: (string | null);
      files: string[];
      run: string;
      error?: ({
        code: ("invalid_argument" | "not_found" | "ambiguous" | "conflict" | "unreadable_file" | "unsupported_file" | "file_too_large" | "timeout" | "decompile_failed" | "worker_failed" | "storage" | "not_allowed" | "budget_spent" | "interrupted" | "model_failed" | "debugger_failed" | "not_supported");
        message: string;
        hint: (string | null);
      } | null);
      edit_count: number;
      debates: {
        name: string;
        items: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          thing: string;
          opening: {
            agent: string;
            value: string;
          }[];
          value: string;
          settled_by: ("agreement" | "ruling" | "analyst" | null);
        }[];
        statements: {
          agent: string;
          values: {
            item: number;
            value: string;
          }[];
          reasoning: string;
          evidence: {
            call: string;
            quote: string;
          }[];
        }[];
      }[];
      usage: {
        turns: number;
        total_tokens: number;
        cost_usd: (number | null);
        partial: boolean;
        by_model: {
          model: string;
          turns: number;
          input_tokens: number;
          cached_tokens: number;
          cache_write_tokens: number;
          output_tokens: number;
          thinking_tokens: number;
          estimated_turns: number;
          unreconciled_turns: number;
          total_tokens: number;
          cost_usd: (number | null);
        }[];
      };
      profile: {
        by_model: Record<string, {
          calls: number;
          seconds: number;
        }>;
        by_tool: Record<string, {
          calls: number;
          seconds: number;
        }>;
      };
      seconds: number;
    } | null);
  };
  close_session: {
    session_id: string;
    success: boolean;
    background_mode: boolean;
    agents_spawned: number;
    session_status: {
      active: boolean;
      last_activity_seconds_ago: number;
    };
    response: ({
      schema: number;
      engine: string;
      sample: {
        file_name: string;
        sha256: string;
      };
      question: string;
      answer: (string | null);
      findings: {
        claim: string;
        evidence: {
          call: string;
          quote: string;
        }[];
      }[];
      unsupported: string[];
      calls: {
        id: string;
        tool: string;
        artifact: string;
        arguments: Record<string, unknown>;
        edits?: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          value: string;
        }[];
        as_text?: boolean;
      }[];
      artifacts: {
        sha256: string;
        parent: (string | null);
        recipe: unknown;
        open_options: {
          arch: (string | null);
          base: (string | null);
          entry: (string | null);
          slice: (string | null);
          layout: (("file" | "memory" | "raw") | null);
          side_files: {
            role: ("debug" | "signatures" | "library" | "svd");
            name: string;
            sha256: string;
          }[];
          origin: ({
            parent: string;
            recipe: string;
          } | null);
          regions: string[];
          code_page: (string | null);
        };
        edits: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          value: string;
        }[];
      }[];
      specialists: {
        name: string;
        task: string;
        standing: (("approved" | "rejected" | "failed") | "ungraded");
        objections: string[];
        findings: ({
          text: string;
          claims: {
            claim: string;
            evidence: {
              call: string;
              quote: string;
            }[];
          }[];
          unsupported: string[];
        } | null);
      }[];
      path: (string | null);
      files: string[];
      run: string;
      error?: ({
        code: ("invalid_argument" | "not_found" | "ambiguous" | "conflict" | "unreadable_file" | "unsupported_file" | "file_too_large" | "timeout" | "decompile_failed" | "worker_failed" | "storage" | "not_allowed" | "budget_spent" | "interrupted" | "model_failed" | "debugger_failed" | "not_supported");
        message: string;
        hint: (string | null);
      } | null);
      edit_count: number;
      debates: {
        name: string;
        items: {
          entity: (("name" | "comment" | "bookmark" | "variable_type" | "code" | "data") | "variable_name" | "tag" | "note" | "type" | "prototype" | "data_type" | "same_variable" | "constant" | "function" | "function_size" | "mode" | "returns" | "jump_targets" | "reference" | "patch");
          rva: string;
          key: string;
          thing: string;
          opening: {
            agent: string;
            value: string;
          }[];
          value: string;
          settled_by: ("agreement" | "ruling" | "analyst" | null);
        }[];
        statements: {
          agent: string;
          values: {
            item: number;
            value: string;
          }[];
          reasoning: string;
          evidence: {
            call: string;
            quote: string;
          }[];
        }[];
      }[];
      usage: {
        turns: number;
        total_tokens: number;
        cost_usd: (number | null);
        partial: boolean;
        by_model: {
          model: string;
          turns: number;
          input_tokens: number;
          cached_tokens: number;
          cache_write_tokens: number;
          output_tokens: number;
          thinking_tokens: number;
          estimated_turns: number;
          unreconciled_turns: number;
          total_tokens: number;
          cost_usd: (number | null);
        }[];
      };
      profile: {
        by_model: Record<string, {
          calls: number;
          seconds: number;
        }>;
        by_tool: Record<string, {
          calls: number;
          seconds: number;
        }>;
      };
      seconds: number;
    } | null);
  };
}
