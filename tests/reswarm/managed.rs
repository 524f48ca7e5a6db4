//! The ordinary tools on .NET, Java and Android programs.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use fixtures::managed::{self, own, run_in};
use serde_json::{Value, json};

use crate::support::{Home, Open, assert_has, assert_lacks, column, text};
use crate::triage::{analyze, assert_verifies, findings, missed};

fn pseudo(open: &Open, target: &str) -> String {
    open.call("decompile", json!({ "target": target, "decompiler": "own" }))["code"].as_str().unwrap().into()
}

#[test]
fn all_that_is_planted_in_a_managed_lookalike_is_reported_and_verifies() {
    let home = Home::new();
    for (file, planted, from_resources) in [
        (
            managed::dotnet(&home.path("dotnet")),
            managed::DOTNET,
            &["https://panel.example.org/login", "hidden greeting"][..],
        ),
        (managed::java(&home.path("java")), managed::JAVA, &[]),
        (
            managed::android(&home.path("android")),
            managed::ANDROID,
            &["https://panel.example.org/login", "https://spare.example.org/gate"],
        ),
    ] {
        let report = analyze(&home, &file, &[]);
        assert_eq!(missed(&report, &planted), [""; 0], "{}", file.display());
        assert_eq!(
            (&report["verdict"]["classification"], &report["validation"]["rejected"]),
            (&json!("malicious"), &json!(0))
        );
        let values = column(findings(&report), "value");
        assert!(from_resources.iter().all(|it| values.contains(it)), "{values:?}");
        assert_verifies(&report, &file, &[]);
    }
}

#[test]
fn an_assemblys_methods_go_by_name_or_token_and_its_resources_come_out() {
    let home = Home::new();
    let file = managed::dotnet(&home.path("un été"));
    let open = home.open(&file);
    let functions = open.list("list_functions", json!({ "filter": "Inject" }));
    let token = format!("token:{}", functions[0]["token"].as_str().unwrap());
    for target in ["Inject", "Program.Inject", "Lookalike.Program::Inject", "Inject(nint, byte[])", &token] {
        assert_has(
            &pseudo(&open, target),
            &[
                "static void Lookalike.Program.Inject(nint process, byte[] code)",
                "Native.Put(process, v1, code,",
                "// kernel32.dll!WriteProcessMemory",
            ],
        );
    }
    assert_has(
        &open.refusal("decompile", json!({ "target": "token:0x06000fff" })).1,
        &["has the token 0x06000fff"],
    );
    assert_has(&open.refusal("decompile", json!({ "target": "Injcet" })).1, &["closest: `Inject`"]);
    assert_has(&pseudo(&open, "Stage"), &[r#"// "http://stage.example.org/next.bin""#, "} finally {"]);
    assert_eq!(
        open.list("list_imports", json!({ "filter": "WriteProcessMemory" }))[0]["library"],
        "kernel32.dll"
    );
    for (target, user) in
        [("WriteProcessMemory", "Inject"), ("File.Copy", "Persist"), ("Program.Relay", "CallHome")]
    {
        assert!(
            column(&open.list("xrefs", json!({ "target": target })), "function")
                .contains(&&*format!("Lookalike.Program.{user}"))
        );
    }
    assert_has(
        &home.printed("disassemble", &file, &["CallHome"]),
        &[".maxstack", r#"ldstr "198.51.100.23""#, "newobj System.Net.Sockets.TcpClient._ctor(string, int)"],
    );
    assert_has(
        &home.printed("resources", &file, &[]),
        &["text/settings.txt", "pe/protected.exe", "gzip/Tour.exe.gz"],
    );
    let parts = open.call("identify", json!({}))["parts"].take();
    let part = parts.as_array().unwrap().iter().find(|it| it["name"] == "resource Tour.exe.gz").unwrap();
    let inner = open.call("extract", json!({ "part": part["part"] }));
    assert_has(
        &pseudo(&home.open(inner["id"].as_str().unwrap()), "Sum"),
        &["while (v2.MoveNext()) {", "if (v3 >u limit) {", "checked(v3 * 2)"],
    );
    assert_eq!(home.open(&file).call("open_binary", json!({ "arch": "x86" }))["arch"], "x86");
}

#[test]
fn java_reads_as_it_was_written() {
    let home = Home::new();
    let open = home.open(managed::class(&home.path("")));
    assert_has(
        &open.refusal("decompile", json!({ "target": "add" })).1,
        &["names 2 things", "LTour;->add(I)I"],
    );
    for (target, parts) in [
        ("LTour;->add(I)I", &["switch (number) {", "case 700:", "number = number * 3;", "default:"][..]),
        (
            "add(Ljava/util/List;Z)",
            &["while (v1.hasNext()) {", "word.isEmpty() && !twice", "this.total = v4 + 1L;\n  return v4;"],
        ),
        ("first", &["} catch (java.io.IOException error) {", r#"concat("unreadable: ", "#]),
        ("isSmall", &["if (!(value >= 0.5)) {\n    return true;"]),
        (
            "Tour.format",
            &["lambda(Tour.lambda$format$0, count)", r#""%d \"of\"\n%s", new Object[2] {"#, r#""\x1b[2J*/""#],
        ),
        ("Tour.<init>", &["super._init_();"]),
    ] {
        assert_has(&pseudo(&open, target), parts);
    }
}

#[test]
fn names_and_comments_show_everywhere_and_native_edits_are_refused() {
    let home = Home::new();
    let file = managed::android(&home.path("app"));
    let (open, edit) = (
        home.open(&file),
        |action, target, value| json!({ "action": action, "target": target, "value": value }),
    );
    let call = open.list("xrefs", json!({ "target": "abortBroadcast" }))[0]["from"].take();
    let variable = json!({ "action": "rename", "target": "onReceive", "variable": "v1", "value": "body" });
    let comment = edit("comment", call.as_str().unwrap(), "The user never sees it.");
    open.call("annotate", json!({ "edits": [edit("rename", "lookalike.Spy", "Thief"), edit("rename", "decode", "unmask"), variable, comment] }));
    assert_has(
        &open.code("Thief.onReceive"),
        &[
            "void Thief.onReceive(",
            "Thief.armed",
            "body = ",
            "unmask(\"",
            "// The user never sees it.\n",
            "null, body, null",
        ],
    );
    let (code, message) =
        open.refusal("annotate", json!({ "edits": [edit("prototype", "unmask", "int f(void)")] }));
    assert_eq!((code.as_str(), message.contains("names, comments")), ("not_supported", true));
    assert_eq!(open.refusal("decompile", json!({ "target": "token:0x06000001" })).0, "invalid_argument");
}

/// Whatever a tool makes of managed code, it answers or says why not.
#[test]
fn no_reading_tool_fails_blindly_on_managed_code() {
    let home = Home::new();
    for (file, target, text) in [
        (managed::android(&home.path("a")), "onReceive", "5550100"),
        (managed::dotnet(&home.path("n")), "CallHome", "198.51"),
    ] {
        let open = home.open(&file);
        for (tool, arguments, wanted) in [
            ("search", json!({ "query": text }), text),
            ("search", json!({ "query": text, "kind": "instructions" }), target),
            ("search", json!({ "query": text, "kind": "code" }), target),
            ("function_context", json!({ "target": target }), text),
            ("list_classes", json!({}), target),
            ("activity", json!({ "function": target }), text),
            ("read_memory", json!({ "target": target, "size": 4 }), "0x"),
        ] {
            assert_has(&open.call(tool, arguments).to_string(), &[wanted]);
        }
        for (tool, arguments) in [
            ("emulate", json!({ "target": target })),
            ("disassemble", json!({ "target": target, "pcode": true })),
        ] {
            assert_eq!(open.refusal(tool, arguments).0, "not_supported", "{tool}");
        }
    }
}

#[test]
fn a_protectors_strings_and_proxies_are_undone() {
    let home = Home::new();
    run_in(&home.path(""), "ilasm -quiet -output:protected.exe", &[&own("protected.il")]);
    let open = home.open(home.path("protected.exe"));
    assert_eq!(open.call("identify", json!({}))["packer"]["name"], "ConfuserEx");
    assert_eq!(
        column(&open.list("list_strings", json!({})), "text"),
        ["hidden greeting", "https://example.org/"]
    );
    let code = open.code("Main");
    assert_has(&code, &["System.Console.WriteLine(System.IO.Path.GetFileName(", r#"// "hidden greeting""#]);
    assert_lacks(&code, &["Program.a", "Invoke"]);
    assert!(
        column(&open.list("xrefs", json!({ "target": "GetFileName" })), "function").contains(&"Program.Main")
    );
    let cleaned = open.call("extract", json!({ "part": "de4dot" }));
    assert_has(&home.open(cleaned["id"].as_str().unwrap()).code("entry"), &["hidden greeting"]);
}

#[test]
fn a_programs_own_version_is_no_address_unless_it_connects_there() {
    let (home, version) = (Home::new(), "203.0.113.45");
    for (name, statement, is_address) in [
        ("Prints", "System.Console.WriteLine(V)", false),
        ("Connects", "new System.Net.Sockets.TcpClient(V, 80)", true),
        ("Links", r#"System.Console.WriteLine("http://" + V + "/a")"#, true),
    ] {
        let source = format!(
            r#"[assembly: System.Reflection.AssemblyFileVersion(P.V)]
            class P {{ public const string V = "{version}"; static void Main() {{ {statement}; }} }}"#
        );
        let file = managed::csharp(&home.path(""), &home.write(format!("{name}.cs"), source), "-warn:0");
        let report = analyze(&home, &file, &[]);
        assert_eq!(findings(&report).iter().any(|it| it["value"] == version), is_address, "{name}");
    }
}

#[test]
fn strings_that_aes_or_gzip_hide_are_decoded() {
    let (home, secret) = (Home::new(), "http://vault.example.org/");
    let (key, vector) = ("0123456789abcdef", "fedcba9876543210");
    let hex = |text: &str| String::from_iter(text.bytes().map(|it| format!("{it:02x}")));
    home.write("plain", secret);
    run_in(&home.path(""), "gzip -k plain", &[]);
    let encrypted = run_in(
        &home.path(""),
        &format!("openssl enc -aes-128-cbc -a -A -in plain -K {} -iv {}", hex(key), hex(vector)),
        &[],
    );
    let compressed = run_in(&home.path(""), "base64 -w0 plain.gz", &[]);
    let csharp = format!(
        r#"using System; using System.IO; using System.IO.Compression; using System.Security.Cryptography; using System.Text;
        class P {{
          static string Decrypt(string text) {{
            using (var aes = Aes.Create()) using (var plain = new MemoryStream()) {{
              aes.Key = Encoding.ASCII.GetBytes("{key}"); aes.IV = Encoding.ASCII.GetBytes("{vector}");
              var bytes = Convert.FromBase64String(text);
              using (var to = new CryptoStream(plain, aes.CreateDecryptor(), CryptoStreamMode.Write)) to.Write(bytes, 0, bytes.Length);
              return Encoding.UTF8.GetString(plain.ToArray());
            }}
          }}
          static string Inflate(string text) {{
            return new StreamReader(new GZipStream(new MemoryStream(Convert.FromBase64String(text)), CompressionMode.Decompress)).ReadToEnd();
          }}
          static void Main() {{ Console.WriteLine(Decrypt("{}")); Console.WriteLine(Inflate("{compressed}")); }}
        }}"#,
        encrypted.trim()
    );
    let java = format!(
        r#"import javax.crypto.*; import javax.crypto.spec.*;
        class P {{
          static String decrypt(String text) throws Exception {{
            Cipher aes = Cipher.getInstance("AES/CBC/PKCS5Padding");
            aes.init(Cipher.DECRYPT_MODE, new SecretKeySpec("{key}".getBytes(), "AES"), new IvParameterSpec("{vector}".getBytes()));
            return new String(aes.doFinal(java.util.Base64.getDecoder().decode(text)), "UTF-8");
          }}
          static void main() throws Exception {{ System.out.println(decrypt("{}")); }}
        }}"#,
        encrypted.trim()
    );
    let folder = home.path("");
    for (file, count) in [
        (managed::csharp(&folder, &home.write("P.cs", csharp), "-warn:0"), 2),
        (managed::jar(&folder, &home.write("P.java", java), "-g", "-"), 1),
    ] {
        assert_eq!(
            column(&home.open(file).list("activity", json!({ "kind": "hidden" })), "text"),
            vec![secret; count]
        );
    }
}

#[test]
fn an_installed_decompiler_gives_source_until_there_is_more_to_say() {
    let home = Home::new();
    let open = home.open(managed::class(&home.path("")));
    let said =
        |result: Value| ["decompiler", "language", "code"].map(|it| result[it].as_str().unwrap().to_owned());
    let [decompiler, language, code] = said(open.call("decompile", json!({ "target": "first" })));
    assert_eq!([decompiler, language], ["procyon", "java"]);
    assert!(
        code.starts_with("static int first(")
            && code.contains("return from.read();")
            && !code.contains("isSmall"),
        "{code}"
    );
    open.rename("first", "next_byte");
    assert_eq!(said(open.call("decompile", json!({ "target": "next_byte" })))[..2], ["own", "pseudo-java"]);
    assert_has(
        &open.refusal("decompile", json!({ "target": "isSmall", "decompiler": "ilspycmd" })).1,
        &["does not read jvm"],
    );
}

/// A script stands in for `ilspycmd`, and says what it could reach.
#[test]
fn an_outside_decompiler_is_confined_and_its_failure_leaves_pseudo_code() {
    let home = Home::new();
    let (file, private) = (
        managed::csharp(&home.path(""), &own("Tour.cs"), "-target:library"),
        home.write("private", "secret"),
    );
    let decompile = |script: &str| {
        let path = home.write("tools/ilspycmd", format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        let mut command = home.command();
        command
            .env("PATH", format!("{}:/usr/bin", home.path("tools").display()))
            .arg("decompile")
            .arg(&file)
            .arg("Name");
        text(&command.output().unwrap().stdout).to_owned()
    };
    let source = format!(
        "printf 'class Tour\\n{{\\n\\tstring Name(int kind)\\n\\t{{\\n\\t\\t%s\\033\\n\\t}}\\n}}\\n' \"$* $(cat '{}') $(head -c 2 /sample)\"",
        private.display()
    );
    let printed = decompile(&source);
    assert_has(&printed, &["by ilspycmd", "--type Tour /sample  MZ\\x1b"]);
    assert_lacks(&printed, &["secret", "class Tour"]);
    assert_has(
        &decompile("echo broken >&2"),
        &["as pseudo-code", "ilspycmd: it gave nothing: broken", "return v1;"],
    );
}

#[test]
fn class_libraries_and_real_apps_come_out_clean() {
    let files = [
        managed::MSCORLIB.into(),
        managed::GUAVA.into(),
        "/usr/lib/mono/4.5/System.Windows.Forms.dll".into(),
        managed::automator("app-uiautomator.apk"),
    ];
    for file in files {
        let report = analyze(&Home::new(), &file, &[]);
        assert_eq!(
            report["verdict"]["classification"],
            "nothing_found",
            "{}: {}",
            file.display(),
            report["verdict"]
        );
    }
}

#[test]
fn an_assembly_has_no_more_rows_than_its_file_has_room_for() {
    let home = Home::new();
    let mut bytes = fs::read(managed::dotnet(&home.path("dotnet"))).unwrap();
    let find = |bytes: &[u8], mark: &[u8]| bytes.windows(mark.len()).position(|it| it == mark).unwrap();
    let stream = find(&bytes, b"#~\0") - 8;
    let tables = find(&bytes, b"BSJB") + u32::from_le_bytes(*bytes[stream..].first_chunk().unwrap()) as usize;
    // The third count is that of the classes.
    for (place, value) in [(tables + 32, 0xff_ffff_u32), (find(&bytes, b".reloc\0") + 12, 0x1000_0000)] {
        bytes[place..][..4].copy_from_slice(&value.to_le_bytes());
    }
    let classes = home.open(home.write("wide.exe", &bytes)).call("list_classes", json!({ "limit": 1 }));
    assert!(classes["total"].as_u64().unwrap() < bytes.len() as u64 / 10, "{classes}");
}
