//! Lists the web page's files, so that each is embedded as it is written.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn add(folder: &Path, route: &str, rows: &mut Vec<String>) {
    for entry in fs::read_dir(folder).expect("the page's folder is there").flatten() {
        let (path, route) = (entry.path(), format!("{route}/{}", entry.file_name().display()));
        let kind = match path.extension().and_then(|it| it.to_str()) {
            _ if path.is_dir() => {
                add(&path, &route, rows);
                continue;
            }
            Some("html") => "text/html",
            Some("css") => "text/css",
            Some("js") => "text/javascript",
            Some("svg") => "image/svg+xml",
            _ => continue,
        };
        rows.push(format!("({route:?}, \"{kind}; charset=utf-8\", include_str!({path:?})),\n"));
    }
}

fn main() {
    let folder = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let mut rows = Vec::new();
    add(&folder("CARGO_MANIFEST_DIR").join("web"), "/ui", &mut rows);
    rows.sort();
    fs::write(folder("OUT_DIR").join("page.rs"), format!("&[{}]", rows.concat())).expect("it can be written");
    println!("cargo::rerun-if-changed=web");
}
