//! A system's root in one file, whose programs open with their libraries.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use fixtures::run;
use serde_json::json;

use crate::support::{Home, assert_has};

#[test]
fn a_program_in_an_image_opens_by_its_path_with_its_libraries() {
    let home = Home::new();
    for folder in ["root/usr/lib", "root/usr/bin"] {
        fs::create_dir_all(home.path(folder)).unwrap();
    }
    let source = r#"int puts(const char *); int greet(void) { return puts("from the library") + 1; }"#;
    let library = home.compile("library", source, &["-O1", "-shared", "-fPIC", "-Wl,-soname,libgreet.so.1"]);
    let flags = ["-O1", "-Wl,--no-as-needed", library.to_str().unwrap()];
    let program = home.compile("program", "int greet(void); int main(void) { return greet() + 2; }", &flags);
    fs::copy(&library, home.path("root/usr/lib/libgreet.so.1.4")).unwrap();
    fs::copy(&program, home.path("root/usr/bin/many é")).unwrap();
    for (target, link) in [
        ("/usr/lib/libgreet.so.1.4", "usr/lib/libgreet.so.1"),
        ("usr/bin", "bin"),
        ("../bin/many é", "usr/bin/httpd"),
        ("loop", "loop"),
    ] {
        symlink(target, home.path("root").join(link)).unwrap();
    }
    for (name, command) in [
        ("gzip.squashfs", "mksquashfs . ../gzip.squashfs -quiet -comp gzip"),
        ("xz.squashfs", "mksquashfs . ../xz.squashfs -quiet -comp xz"),
        ("zstd.squashfs", "mksquashfs . ../zstd.squashfs -quiet -comp zstd"),
        ("root.cpio", "find . | cpio --quiet -o -H newc > ../root.cpio"),
        ("root.tar.gz", "tar czf ../root.tar.gz ."),
        ("ramdisk", "gzip -k ../root.cpio && mkimage -A arm -T ramdisk -d ../root.cpio.gz ../ramdisk"),
    ] {
        run(Command::new("sh").args(["-c", command]).current_dir(home.path("root")));
        let (image, fresh) = (home.path(name), Home::new());
        let open = fresh.open(image.join("bin/httpd"));
        let info = open.call("open_binary", json!({}));
        assert_eq!(
            [&info["file_name"], &info["side_files"][0]["name"]],
            ["httpd", "libgreet.so.1"],
            "{name}"
        );
        assert_has(&open.code("greet"), &["from the library"]);
        assert_has(&fresh.complaint("info", image.join("loop"), &[]), &["has no file `loop`"]);
        assert_has(&fresh.complaint("info", &image, &[]), &["`identify` lists"]);
    }
    assert_has(
        &home.printed("identify", home.path("xz.squashfs"), &[]),
        &["usr/bin/many é", "libgreet.so.1.4"],
    );
    home.open(&program).call("open_binary", json!({ "root": home.path("xz.squashfs") }));
    assert_has(&home.open(&program).code("greet"), &["from the library"]);

    run(Command::new("mksquashfs")
        .args([home.path("root"), home.path("lzo")])
        .args(["-quiet", "-comp", "lzo"]));
    assert_has(&home.complaint("info", home.path("lzo/bin/httpd"), &[]), &["LZO"]);
}
