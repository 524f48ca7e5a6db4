//! Paths, registry keys, names of objects, commands and wallets.

use super::Type;

const ROOTS: &str = "/etc/ /tmp/ /var/ /dev/shm/ /home/ /root/ /opt/ /run/ /usr/ /bin/ /sbin/ /lib/systemd/ /boot/ /mnt/ /data/ \
    /Library/ /Users/ /private/ /Applications/ ~/ $HOME/ $TMPDIR/";
/// Where programs keep their own parts.
const ORDINARY: &str = "/usr/share /usr/include /usr/lib/x86 /usr/lib/gcc /usr/lib/locale /usr/lib/debug /usr/src /usr/local/share";
const SOURCE_ENDINGS: &str = ".c .h .cc .cpp .hpp .hxx .inl .rs .go .pdb .cxx .cs .pyx .pxd .s .asm .m .mm .swift .f90 .o .obj .inc .ipp .tcc .hh .def .y .l .f .zig .d";
/// Only the machine that has built a program has these.
const BUILD_PARTS: [&str; 12] = [
    r":\a\",
    r"\.cargo\",
    "/usr/lib/go",
    "/usr/local/go",
    "/runner/work/",
    "/.cargo/",
    "/.rustup/",
    "/go/pkg/",
    "/go/src/",
    "/buildd/",
    r"\runneradmin\",
    "/conda-bld/",
];
/// Every system has them.
const FOLDERS: &str = "/var/tmp /var/run /var/log /var/lib /usr/tmp /usr/bin /usr/sbin /usr/lib /usr/lib64 /usr/libexec /usr/local /usr/local/bin \
    /usr/local/sbin /usr/local/lib %windir%\\system32 %windir%\\temp c:\\windows c:\\windows\\system32";
const KEYS: [&str; 7] =
    ["hkey_", "hklm\\", "hkcu\\", "hkcr\\", "software\\", "system\\currentcontrolset\\", "\\registry\\"];
/// Each of these starts a command if a flag or a path follows, or one of the words after it here.
const PROGRAMS: &str = "cmd powershell pwsh schtasks sc:create,config,stop,delete,start reg:add,delete,save vssadmin:delete,resize \
    wmic:process,shadowcopy bcdedit wbadmin:delete wevtutil:cl netsh:advfirewall,firewall net:user,localgroup,stop,use certutil \
    bitsadmin rundll32 regsvr32 mshta taskkill attrib icacls whoami sh bash curl wget chmod:777,755,700 chattr rm nc ncat crontab \
    systemctl:enable,stop,disable iptables useradd pkill killall nohup history uname tftp busybox:wget,tftp insmod";

fn is_command(text: &str) -> bool {
    let mut words = text.split_whitespace();
    let (Some(first), Some(second)) = (words.next(), words.next()) else { return false };
    let program = first.rsplit(['/', '\\']).next().unwrap_or(first).to_lowercase();
    let is_operand = second.len() > 1 && second.starts_with(['-', '/', '+']) || second.contains("://");
    let known = PROGRAMS
        .split(' ')
        .map(|it| it.split_once(':').unwrap_or((it, "")))
        .find(|it| it.0 == program.trim_end_matches(".exe"));
    !text.contains('\n')
        && known.is_some_and(|(_, verbs)| {
            is_operand || verbs.split(',').any(|it| it.eq_ignore_ascii_case(second))
        })
}

fn is_path(text: &str) -> bool {
    if !text.starts_with(['/', '~', '$', '%', '\\']) && text.get(1..2) != Some(":") {
        return false;
    }
    let is_unix = ROOTS.split(' ').any(|root| text.len() > root.len() && text.starts_with(root))
        && !text.contains([' ', ':']);
    let is_windows = match text.as_bytes() {
        [drive, b':', b'\\', next, ..] => drive.is_ascii_alphabetic() && next.is_ascii_alphanumeric(),
        [b'%', ..] => text[1..].split_once("%\\").is_some_and(|(name, rest)| {
            name.len() >= 3 && !rest.is_empty() && name.bytes().all(|it| it.is_ascii_alphabetic())
        }),
        _ => text.starts_with(r"\\.\") && text.len() > 6,
    };
    let lower = text.to_lowercase();
    let is_ordinary = ORDINARY.split(' ').any(|it| text.starts_with(it))
        || SOURCE_ENDINGS.split(' ').any(|it| lower.ends_with(it))
        || BUILD_PARTS.iter().any(|it| text.contains(it))
        || FOLDERS.split(' ').any(|it| it == lower.trim_end_matches(['/', '\\']))
        || (lower.contains(r"\system32\") && lower.ends_with(".dll"))
        // A part of it is one that the emulator did not know.
        || ["//", "(null)", "/.."].iter().any(|it| text.contains(it))
        || text.ends_with("/.");
    (is_unix || is_windows) && !is_ordinary && !text.contains(['\n', '\t'])
}

/// What the whole of a text is.
pub fn whole(text: &str) -> Option<(Type, &str)> {
    let starts = |start: &str| {
        text.len() > start.len() && text.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start))
    };
    let ty = match () {
        () if starts(r"\\.\pipe\") => Type::Pipe,
        () if starts(r"Global\") || starts(r"Local\") && !text[6..].contains('\\') => Type::Mutex,
        () if KEYS.into_iter().any(starts) && text.contains('\\') => Type::RegistryKey,
        () if is_command(text) => Type::Command,
        () if is_path(text) => Type::Path,
        () => return None,
    };
    Some((ty, text))
}

/// Only Ethereum's and Monero's are taken without a checksum.
fn is_wallet(word: &str) -> bool {
    let is_varied = || std::collections::BTreeSet::from_iter(word.bytes()).len() >= 12;
    match (word.as_bytes(), word.len()) {
        ([b'0', b'x', digits @ ..], 42) => digits.iter().all(u8::is_ascii_hexdigit) && is_varied(),
        ([b'4' | b'8', ..], 95 | 106) => {
            bs58::decode(word).into_vec().is_ok() && word.bytes().any(|it| it > b'f') && is_varied()
        }
        ([b'b', b'c', b'1', ..] | [b'l', b't', b'c', b'1', ..] | [b't', b'b', b'1', ..], _) => {
            bech32::decode(word).is_ok()
        }
        (_, 26..=35) => bs58::decode(word).with_check(None).into_vec().is_ok(),
        _ => false,
    }
}

/// The wallets in any text, and the paths in a command.
pub fn inside(text: &str, is_command: bool) -> Vec<(Type, &str)> {
    let wallets =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| it.len() >= 26 && is_wallet(it));
    let operands =
        text.split([' ', '"', '\'', ';', '|', '>', '<', '&']).skip(1).filter(|it| is_command && is_path(it));
    wallets.map(|it| (Type::Wallet, it)).chain(operands.map(|it| (Type::Path, it))).collect()
}
