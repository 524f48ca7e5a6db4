//! Each rule for managed code, against its own example.

use std::path::Path;

use fixtures::managed::{self, run_in};

use crate::rules::examples;
use crate::support::Home;
use crate::triage::{analyze, findings};

const CSHARP: &str = "using System; using System.Diagnostics; using System.Drawing; using System.IO; using System.Management; \
    using System.Net; using System.Net.Mail; using System.Net.Sockets; using System.Reflection; using System.Runtime.InteropServices; \
    using System.Security.Cryptography; using System.Text.RegularExpressions; using System.Threading; using System.Windows.Forms; \
    using Microsoft.Win32;
    class Examples {
      [DllImport(\"kernel32\")] static extern IntPtr VirtualAlloc(IntPtr at, int size, int type, int protection);
      [DllImport(\"kernel32\")] static extern IntPtr GetModuleHandle(string name);
      [DllImport(\"ntdll\")] static extern void RtlSetProcessIsCritical(int is_, int was, int check);";
const JAVA: &str = "import java.io.*; import java.lang.invoke.*; import java.net.*; import java.nio.file.*; import java.util.*; \
    import javax.crypto.*;
    class Examples {";
/// A rule is reported in only a few functions, so examples that look alike go into different programs.
const PROGRAMS: usize = 3;

fn name(id: &str) -> String {
    format!("example_{}", id.replace('-', "_"))
}

/// `build` takes the ids and the examples of some rules. The two rules without an example have tests of their own.
fn each_matches(
    platform: &str,
    least: usize,
    build: impl Fn(&Home, &[&(String, String)]) -> std::path::PathBuf,
) {
    let (all, mut missed) = (examples(|it| it == Some(platform)), Vec::new());
    assert!(all.len() >= least);
    for first in 0..PROGRAMS {
        let (home, own) = (Home::new(), Vec::from_iter(all.iter().skip(first).step_by(PROGRAMS)));
        let report = analyze(&home, &build(&home, &own), &[]);
        let is_found = |id: &str| {
            let mut matching = findings(&report).iter().filter(|it| it["rule"] == id);
            matching.any(|it| it["function"].as_str().is_none_or(|it| it.ends_with(&name(id))))
        };
        missed.extend(own.into_iter().map(|it| &it.0).filter(|it| !is_found(it)));
        assert!(
            report["attack"].as_array().unwrap().iter().all(|it| it["name"].is_string()),
            "{}",
            report["attack"]
        );
    }
    assert!(missed.is_empty(), "{missed:?}");
}

#[test]
fn each_dotnet_rule_matches_its_example() {
    each_matches("dotnet", 30, |home, rules| {
        let methods = rules.iter().map(|(id, it)| {
            format!("static void {}(string text, int n, byte[] bytes) {{\n{it}\n}}\n", name(id))
        });
        let flags = "-target:library -warn:0 -r:System.Drawing,System.Management,System.Security,System.Windows.Forms";
        managed::csharp(
            &home.path(""),
            &home.write("Examples.cs", format!("{CSHARP}{}}}", String::from_iter(methods))),
            flags,
        )
    });
}

#[test]
fn each_java_rule_matches_its_example() {
    each_matches("java", 20, |home, rules| {
        let heading = |id| {
            format!(
                "static void {}(String text, int n, byte[] bytes, Object thing) throws Exception",
                name(id)
            )
        };
        let methods =
            String::from_iter(rules.iter().map(|(id, it)| format!("{} {{\n{it}\n}}\n", heading(id))));
        managed::jar(
            &home.path(""),
            &home.write("Examples.java", format!("{JAVA}{methods}}}")),
            "-nowarn",
            "-",
        )
    });
}

/// One line of an example as smali. Every call is static, which no rule minds.
fn smali(line: &str) -> String {
    let member = |name: &str| {
        name.rsplit_once('.').map(|(class, name)| format!("L{};->{name}", class.replace('.', "/"))).unwrap()
    };
    let Some((callee, arguments)) = line.strip_suffix(')').and_then(|it| it.split_once('(')) else {
        return if line.starts_with('"') {
            format!("const-string v0, {line}\n")
        } else {
            format!("sget v0, {}:I\n", member(line))
        };
    };
    let (mut text, mut types, mut registers) = (String::new(), String::new(), Vec::new());
    for (argument, number) in arguments.split(", ").filter(|it| !it.is_empty()).zip(0..) {
        let (mnemonic, ty) =
            if argument.starts_with('"') { ("const-string", "Ljava/lang/String;") } else { ("const", "I") };
        text += &format!("{mnemonic} v{number}, {argument}\n");
        types += ty;
        registers.push(format!("v{number}"));
    }
    format!("{text}invoke-static {{{}}}, {}({types})V\n", registers.join(", "), member(callee))
}

#[test]
fn each_android_rule_matches_its_example() {
    each_matches("android", 30, |home, rules| {
        let declared = |is_permission| {
            String::from_iter(
                rules
                    .iter()
                    .flat_map(|it| it.1.lines())
                    .filter(|it| it.starts_with('<') && it.starts_with("<uses") == is_permission),
            )
        };
        let manifest = format!(
            r#"<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="org.example">{}<application>{}</application></manifest>"#,
            declared(true),
            declared(false)
        );
        let app = managed::package(
            &home.path(""),
            &home.write("AndroidManifest.xml", manifest),
            "--min-sdk-version 21",
        );
        let body =
            |example: &str| String::from_iter(example.lines().filter(|it| !it.starts_with('<')).map(smali));
        let methods = rules.iter().map(|(id, it)| {
            format!(".method static {}()V\n.registers 4\n{}return-void\n.end method\n", name(id), body(it))
        });
        home.write(
            "Examples.smali",
            format!(".class LExamples;\n.super Ljava/lang/Object;\n{}", String::from_iter(methods)),
        );
        run_in(&home.path(""), "smali assemble -o classes.dex Examples.smali", &[]);
        run_in(&home.path(""), "zip -q app.apk", &[Path::new("classes.dex")]);
        app
    });
}
