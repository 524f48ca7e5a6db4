//! Android packages and Java archives as files: manifests, signers, bundles, and archives that are made to mislead.

use std::fs;
use std::path::{Path, PathBuf};

use fixtures::managed::{self, run_in};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, column};
use crate::triage::{analyze, assert_verifies, findings};

/// Where each of a member's two headers is: its own, and the directory's.
fn headers(file: &[u8], name: &str) -> [usize; 2] {
    [(b"PK\x03\x04", 30), (b"PK\x01\x02", 46)].map(|(magic, size)| {
        (0..file.len() - size)
            .find(|it| file[*it..].starts_with(magic) && file[it + size..].starts_with(name.as_bytes()))
            .unwrap()
    })
}

/// Adds a member, whose content is a Python expression.
fn add(archive: &Path, name: &str, content: &str) {
    let script = format!(
        "import sys, zipfile; zipfile.ZipFile(sys.argv[1], 'a', zipfile.ZIP_DEFLATED).writestr({name:?}, {content})"
    );
    run_in(archive.parent().unwrap(), "python3 -W ignore -c", &[script.as_ref(), archive]);
}

/// The look-alike, with a made-up method for its manifest and its code marked as encrypted.
fn malformed(home: &Home) -> PathBuf {
    let mut bytes = fs::read(managed::android(&home.path("app"))).unwrap();
    let ([own, listed], [_, code]) =
        (headers(&bytes, "AndroidManifest.xml"), headers(&bytes, "classes2.dex"));
    (bytes[own + 8], bytes[listed + 10], bytes[code + 8]) = (0x77, 0x2a, bytes[code + 8] | 1);
    home.write("malformed.apk", bytes)
}

#[test]
fn a_manifest_leads_to_its_components_and_a_native_method_to_its_function() {
    let home = Home::new();
    let file = managed::android(&home.path("app"));
    let (open, library) = (home.open(&file), home.open(home.path("app/lib/arm64-v8a/liblookalike.so")));
    let function = library.list("list_exports", json!({ "filter": "Java_" }))[0]["address"].take();
    let linked = format!(
        "Java_org_example_lookalike_Main_call_1home at {} in lib/arm64-v8a/liblookalike.so",
        function.as_str().unwrap()
    );
    assert_has(
        &home.printed("manifest", &file, &[]),
        &[
            "package org.example.lookalike: 1.2",
            "property targetSdkVersion: 28",
            "permission android.permission.SEND_SMS",
            "receiver org.example.lookalike.Spy: exported; answers android.intent.action.BOOT_COMPLETED",
            "service org.example.lookalike.Quiet\n",
            "native org.example.lookalike.Main.twice: registered at 0x",
            &linked,
        ],
    );
    assert_has(&open.code("call_home"), &[&linked]);
    assert_has(&open.code("entry"), &["Main.onCreate(", "org.example.lookalike.Spy.armed"]);
    assert_eq!(
        column(&open.list("list_exports", json!({})), "name"),
        ["org.example.lookalike.Main", "org.example.lookalike.Spy"]
    );
    let asset = open.list("list_resources", json!({ "filter": "settings" }))[0]["address"].take();
    assert_has(&home.printed("read", &file, &[asset.as_str().unwrap(), "16"]), &["panel="]);
    let attack = analyze(&home, &file, &[])["attack"].to_string();
    assert_has(&attack, &["T1636.004", "SMS Messages", "T1406"]);
    let report = home.printed("analyze", &file, &[]);
    let boot =
        report.lines().find(|it| it.contains("low") && it.contains("Starts when the device does")).unwrap();
    assert!(boot.ends_with(" receiver org.example.lookalike.Spy"), "{boot}");
}

#[test]
fn a_signer_is_named_and_a_changed_package_no_longer_fits_it() {
    let home = Home::new();
    let (folder, app, jar) =
        (home.path(""), managed::android(&home.path("app")), managed::java(&home.path("java")));
    for algorithm in ["RSA", "EC"] {
        run_in(
            &folder,
            &format!(
                "keytool -genkeypair -keystore {algorithm} -storepass secret -alias key -keyalg {algorithm} -dname CN=Tester"
            ),
            &[],
        );
    }
    let sign = "apksigner sign --ks-pass pass:secret";
    run_in(&folder, &format!("{sign} --ks EC --out block.apk"), &[&app]);
    run_in(
        &folder,
        &format!("{sign} --ks RSA --v2-signing-enabled false --v3-signing-enabled false --out old.apk"),
        &[&app],
    );
    run_in(
        &folder,
        "jarsigner -keystore RSA -storepass secret -signedjar signed.jar",
        &[&jar, Path::new("key")],
    );
    let signers = |file: &Path| {
        let signers = home.open(file).call("identify", json!({}))["signers"].take();
        Vec::from_iter(
            signers.as_array().unwrap().iter().map(|it| (it["subject"].clone(), it["matches_file"].clone())),
        )
    };
    for name in ["block.apk", "old.apk", "signed.jar"] {
        let file = home.path(name);
        assert_eq!(signers(&file), [(json!("CN=Tester"), json!(true))], "{name}");
        if name == "block.apk" {
            let mut bytes = fs::read(&file).unwrap();
            bytes[10] ^= 1;
            fs::write(&file, bytes).unwrap();
        } else {
            add(&file, "added.txt", "'unsigned'");
        }
        assert_eq!(signers(&file), [(json!("CN=Tester"), json!(false))], "{name}");
    }
    assert_eq!(signers(&app), []);
}

#[test]
fn a_bundles_splits_are_read_and_linked() {
    let home = Home::new();
    let (app, folder) = (managed::android(&home.path("app")), home.path("app"));
    fs::copy(&app, folder.join("config.arm64_v8a.apk")).unwrap();
    for line in [
        "zip -qd config.arm64_v8a.apk classes.dex classes2.dex",
        "zip -qd app.apk lib/*",
        "zip -q bundle.xapk app.apk config.arm64_v8a.apk",
    ] {
        run_in(&folder, line, &[]);
    }
    let (bundle, has) = (folder.join("bundle.xapk"), |report: &Value, field, wanted| {
        column(findings(report), field).contains(&wanted)
    });
    let report = analyze(&home, &bundle, &[]);
    assert!(has(&report, "rule", "android-forwards-sms") && has(&report, "rule", "reverse-shell"));
    assert!(has(&report, "claim", "Implements the native method org.example.lookalike.Main.call_home"));
    assert_verifies(&report, &bundle, &[]);

    for line in [
        "aapt2 convert --output-format proto -o proto.zip app.apk",
        "mkdir -p base/dex",
        "unzip -q proto.zip AndroidManifest.xml -d base/manifest",
    ] {
        run_in(&folder, line, &[]);
    }
    run_in(&folder, "cp classes.dex classes2.dex base/dex", &[]);
    run_in(&folder, "zip -qr app.aab base", &[]);
    assert_has(
        &home.printed("manifest", folder.join("app.aab"), &[]),
        &["android.permission.SEND_SMS", "Spy: exported", "native org.example"],
    );
}

#[test]
fn what_android_accepts_is_read_and_reported() {
    let home = Home::new();
    let file = malformed(&home);
    add(&file, "../../escaped.so", "open('app/lib/arm64-v8a/liblookalike.so', 'rb').read() + b'!'");
    assert_has(
        &home.printed("manifest", &file, &[]),
        &[
            "permission android.permission.SEND_SMS",
            "marked as encrypted",
            "method of compression",
            "climbs out",
        ],
    );
    let report = analyze(&home, &file, &["-o", "deep/er/out"]);
    let rules = column(findings(&report), "rule");
    assert!(
        rules.contains(&"android-malformed-package") && rules.contains(&"android-forwards-sms"),
        "{rules:?}"
    );
    assert_eq!(run_in(&home.path(""), "find . -name escaped*", &[]), "");
    assert_verifies(&report, &file, &[]);

    // Android never looks at the type that a manifest starts with.
    let (app, folder) = (home.path("app/app.apk"), home.path("app"));
    run_in(&folder, "unzip -q app.apk AndroidManifest.xml", &[]);
    run_in(&folder, "zip -qd app.apk AndroidManifest.xml", &[]);
    add(&app, "AndroidManifest.xml", "b'\\0' + open('AndroidManifest.xml', 'rb').read()[1:]");
    let rules = analyze(&home, &app, &[]);
    assert!(
        ["android-malformed-manifest", "android-starts-at-boot"].iter().all(|it| column(
            findings(&rules),
            "rule"
        )
        .contains(it))
    );
}

#[test]
fn a_bomb_in_a_package_is_left_alone_and_said_so() {
    let home = Home::new();
    let file = managed::android(&home.path("app"));
    add(&file, "classes3.dex", "b'dex\\n035\\0' + bytes(300 << 20)");
    add(&file, "lib/x86/liar.so", "b'\\x7fELF' + bytes(20 << 20)");
    let mut bytes = fs::read(&file).unwrap();
    let [_, listed] = headers(&bytes, "lib/x86/liar.so");
    bytes[listed + 24..][..4].copy_from_slice(&1000_u32.to_le_bytes());
    let report = analyze(&home, &home.write("bomb.apk", bytes), &["--worker-memory-mb", "600"]);
    assert!(column(findings(&report), "rule").contains(&"android-forwards-sms"));
    assert_has(&report["limitations"].to_string(), &["classes3.dex", "too large to inflate"]);
    assert!(report["recovered"].as_array().unwrap().iter().all(|it| it["size"].as_u64() < Some(1 << 20)));
}
