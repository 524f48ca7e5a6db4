//! Microsoft's linker imports the functions of a few libraries by their ordinals, which have never changed.

const SOCKETS: &[&str] = &["ws2_32", "wsock32"];
const AUTOMATION: &[&str] = &["oleaut32"];

/// The libraries, the first ordinal, and the names from there on. The first row that has an ordinal counts.
const ROWS: &[(&[&str], u16, &str)] = &[
    (&["wsock32"], 10, "inet_addr inet_ntoa ioctlsocket"),
    (
        SOCKETS,
        1,
        "accept bind closesocket connect getpeername getsockname getsockopt htonl htons ioctlsocket inet_addr \
        inet_ntoa listen ntohl ntohs recv recvfrom select send sendto setsockopt shutdown socket",
    ),
    (
        SOCKETS,
        51,
        "gethostbyaddr gethostbyname getprotobyname getprotobynumber getservbyname getservbyport gethostname",
    ),
    (
        SOCKETS,
        101,
        "WSAAsyncSelect WSAAsyncGetHostByAddr WSAAsyncGetHostByName WSAAsyncGetProtoByNumber \
        WSAAsyncGetProtoByName WSAAsyncGetServByPort WSAAsyncGetServByName WSACancelAsyncRequest \
        WSASetBlockingHook WSAUnhookBlockingHook WSAGetLastError WSASetLastError WSACancelBlockingCall \
        WSAIsBlocking WSAStartup WSACleanup",
    ),
    (SOCKETS, 151, "__WSAFDIsSet"),
    (
        AUTOMATION,
        2,
        "SysAllocString SysReAllocString SysAllocStringLen SysReAllocStringLen SysFreeString SysStringLen \
        VariantInit VariantClear VariantCopy VariantCopyInd VariantChangeType VariantTimeToDosDateTime \
        DosDateTimeToVariantTime SafeArrayCreate SafeArrayDestroy SafeArrayGetDim SafeArrayGetElemsize \
        SafeArrayGetUBound SafeArrayGetLBound SafeArrayLock SafeArrayUnlock SafeArrayAccessData \
        SafeArrayUnaccessData SafeArrayGetElement SafeArrayPutElement SafeArrayCopy DispGetParam \
        DispGetIDsOfNames DispInvoke CreateDispTypeInfo CreateStdDispatch RegisterActiveObject \
        RevokeActiveObject GetActiveObject SafeArrayAllocDescriptor SafeArrayAllocData \
        SafeArrayDestroyDescriptor SafeArrayDestroyData SafeArrayRedim",
    ),
    (AUTOMATION, 77, "SafeArrayGetVartype"),
    (
        AUTOMATION,
        146,
        "DispCallFunc VariantChangeTypeEx SafeArrayPtrOfIndex SysStringByteLen SysAllocStringByteLen",
    ),
    (AUTOMATION, 160, "CreateTypeLib LoadTypeLib LoadRegTypeLib RegisterTypeLib QueryPathOfRegTypeLib"),
    (AUTOMATION, 183, "LoadTypeLibEx SystemTimeToVariantTime VariantTimeToSystemTime UnRegisterTypeLib"),
    (AUTOMATION, 200, "GetErrorInfo SetErrorInfo CreateErrorInfo"),
    (AUTOMATION, 277, "VarUI4FromStr"),
    (AUTOMATION, 313, "VarBstrCat VarBstrCmp"),
    (AUTOMATION, 411, "SafeArrayCreateVector"),
    (&["comctl32"], 17, "InitCommonControls"),
    (&["shell32"], 680, "IsUserAnAdmin"),
];

/// `library` is in lower case, and has no extension.
pub fn name(library: &str, ordinal: u16) -> Option<&'static str> {
    let mut rows = ROWS.iter().filter(|row| row.0.contains(&library));
    rows.find_map(|(_, first, names)| names.split(' ').nth(ordinal.checked_sub(*first)?.into()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn wines_libraries_have_the_same_ordinals() {
        for (libraries, first, names) in super::ROWS {
            let path = format!("/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/{}.dll", libraries[0]);
            let mut bytes = std::fs::read(path).expect("Wine is installed");
            let exports = crate::load(&mut bytes, &Default::default()).unwrap().image.exports;
            for (ordinal, name) in (*first..).zip(names.split(' ')) {
                assert_eq!(super::name(libraries[0], ordinal), Some(name));
                assert!(
                    exports.iter().any(|it| it.name == name && it.ordinal == Some(ordinal.into())),
                    "{name}"
                );
            }
        }
    }
}
