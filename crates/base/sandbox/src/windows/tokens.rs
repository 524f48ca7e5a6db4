//! Access tokens, and the lists that say who may use an object.

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{HANDLE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, ConvertStringSidToSidW,
    GetNamedSecurityInfoW, SDDL_REVISION_1, SE_FILE_OBJECT, SetNamedSecurityInfoW,
};
use windows_sys::Win32::Security::{
    ACL, CreateRestrictedToken, DACL_SECURITY_INFORMATION, DISABLE_MAX_PRIVILEGE, DuplicateToken,
    GetLengthSid, GetSecurityDescriptorControl, GetSecurityDescriptorDacl, GetTokenInformation,
    PROTECTED_DACL_SECURITY_INFORMATION, SE_DACL_PROTECTED, SID_AND_ATTRIBUTES, SecurityImpersonation,
    SetTokenInformation, TOKEN_ADJUST_DEFAULT, TOKEN_ALL_ACCESS, TOKEN_DEFAULT_DACL, TOKEN_GROUPS,
    TOKEN_INFORMATION_CLASS, TOKEN_MANDATORY_LABEL, TOKEN_QUERY, TOKEN_USER, TokenDefaultDacl, TokenGroups,
    TokenIntegrityLevel, TokenUser,
};
use windows_sys::Win32::System::SystemServices::{SE_GROUP_INTEGRITY, SE_GROUP_LOGON_ID};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{no_error, owned, succeeded, wide};

/// Nothing of the system's is open to it.
const NOBODY: &str = "S-1-0-0";
const UNTRUSTED: &str = "S-1-16-0";

/// Memory that the system has allocated for us.
struct Local(*mut c_void);

impl Local {
    /// `make` writes the pointer, and says whether it has.
    fn from(make: impl FnOnce(*mut *mut c_void) -> io::Result<()>) -> io::Result<Self> {
        let mut local = Self(null_mut());
        make(&raw mut local.0).map(|()| local)
    }

    fn sid(text: &str) -> io::Result<Self> {
        // SAFETY: the text ends in a zero.
        Self::from(|sid| succeeded(unsafe { ConvertStringSidToSidW(wide(text).as_ptr(), sid) }))
    }

    /// A security descriptor from its text, with the list in it, which lives as long.
    fn descriptor(text: &str) -> io::Result<(Self, *mut ACL)> {
        let (text, mut list, mut flags) = (wide(text), null_mut(), [0; 2]);
        let [is_present, is_default] = flags.each_mut();
        // SAFETY: the text ends in a zero, and the calls write only to locals.
        unsafe {
            let descriptor = Self::from(|it| {
                succeeded(ConvertStringSecurityDescriptorToSecurityDescriptorW(
                    text.as_ptr(),
                    SDDL_REVISION_1,
                    it,
                    null_mut(),
                ))
            })?;
            succeeded(GetSecurityDescriptorDacl(descriptor.0, is_present, &raw mut list, is_default))?;
            Ok((descriptor, list))
        }
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it is null, or the system's and ours alone.
        unsafe { LocalFree(self.0) };
    }
}

pub struct Token(pub OwnedHandle);

impl Token {
    fn of(process: HANDLE, access: u32) -> io::Result<Self> {
        // SAFETY: the call writes a handle that has no other owner.
        Self::made(|token| unsafe { OpenProcessToken(process, access, token) })
    }

    fn own(access: u32) -> io::Result<Self> {
        // SAFETY: the call takes nothing.
        Self::of(unsafe { GetCurrentProcess() }, access)
    }

    fn made(make: impl FnOnce(*mut HANDLE) -> i32) -> io::Result<Self> {
        let mut handle = null_mut();
        succeeded(make(&raw mut handle))?;
        // SAFETY: each caller has a new handle written.
        unsafe { owned(handle) }.map(Self)
    }

    /// In words, so that it is aligned for the structure that it holds. That has pointers into it.
    fn information(&self, class: TOKEN_INFORMATION_CLASS) -> io::Result<Vec<u64>> {
        let (token, mut size) = (self.0.as_raw_handle(), 0);
        // SAFETY: the first call only gives the size, and the second writes no more than that.
        unsafe {
            GetTokenInformation(token, class, null_mut(), 0, &raw mut size);
            let mut words = vec![0; (size as usize).div_ceil(8)];
            succeeded(GetTokenInformation(token, class, words.as_mut_ptr().cast(), size, &raw mut size))?;
            Ok(words)
        }
    }

    /// `extra` is the size of what the value points to, where the system wants that counted.
    fn set<T>(&self, class: TOKEN_INFORMATION_CLASS, value: &T, extra: u32) -> io::Result<()> {
        let (token, size) = (self.0.as_raw_handle(), size_of::<T>() as u32 + extra);
        // SAFETY: the value is live, and so is what it points to.
        succeeded(unsafe { SetTokenInformation(token, class, std::ptr::from_ref(value).cast(), size) })
    }

    /// Its SID, as text.
    fn user(&self) -> io::Result<String> {
        let information = self.information(TokenUser)?;
        // SAFETY: the information starts with a `TOKEN_USER`.
        sid_text(unsafe { (*information.as_ptr().cast::<TOKEN_USER>()).User.Sid })
    }

    /// It has no privileges. Access needs one of the SIDs that are not `denied`, and also one of `required`.
    fn restricted(&self, denied: &[SID_AND_ATTRIBUTES], required: &[SID_AND_ATTRIBUTES]) -> io::Result<Self> {
        let (own, counts) = (self.0.as_raw_handle(), [denied, required].map(|it| it.len() as u32));
        let denied = if denied.is_empty() { null() } else { denied.as_ptr() };
        // SAFETY: both lists are live, with their SIDs.
        Self::made(|new| unsafe {
            CreateRestrictedToken(
                own,
                DISABLE_MAX_PRIVILEGE,
                counts[0],
                denied,
                0,
                null(),
                counts[1],
                required.as_ptr(),
                new,
            )
        })
    }
}

pub struct WorkerTokens {
    /// The process's own, which can open nothing but what the process makes.
    pub locked: Token,
    /// For its first thread, until it has loaded its libraries and opened its files.
    pub lent: Token,
}

pub fn for_worker() -> io::Result<WorkerTokens> {
    let own = Token::own(TOKEN_ALL_ACCESS)?;
    let (user, groups, nobody) =
        (own.information(TokenUser)?, own.information(TokenGroups)?, Local::sid(NOBODY)?);
    // SAFETY: each starts with the structure that was asked for, and `GroupCount` groups follow.
    let (user, groups) = unsafe {
        let groups = groups.as_ptr().cast::<TOKEN_GROUPS>();
        let first = (&raw const (*groups).Groups).cast::<SID_AND_ATTRIBUTES>();
        (
            (*user.as_ptr().cast::<TOKEN_USER>()).User,
            std::slice::from_raw_parts(first, (*groups).GroupCount as usize),
        )
    };
    let without = |attributes: u32| {
        let others = groups.iter().filter(|it| it.Attributes & attributes == 0);
        Vec::from_iter(others.chain([&user]).map(|it| SID_AND_ATTRIBUTES { Sid: it.Sid, Attributes: 0 }))
    };
    let (integrity, logon) = (SE_GROUP_INTEGRITY as u32, SE_GROUP_LOGON_ID as u32);
    let locked =
        own.restricted(&without(integrity | logon), &[SID_AND_ATTRIBUTES { Sid: nobody.0, Attributes: 0 }])?;
    // A restricted process may only impersonate a token that is restricted too, so this one is, to all that we are.
    let lent = own.restricted(&[], &without(integrity))?;
    // The process must be able to use its own threads and events, and we the process.
    let (_descriptor, list) = Local::descriptor(&format!(
        "D:(A;;GA;;;{})(A;;GA;;;SY)(A;;GA;;;{NOBODY}){}",
        own.user()?,
        logon_entry(groups)?
    ))?;
    for token in [&locked, &lent] {
        token.set(TokenDefaultDacl, &TOKEN_DEFAULT_DACL { DefaultDacl: list }, 0)?;
    }
    // SAFETY: the call writes a handle that has no other owner.
    let lent =
        Token::made(|new| unsafe { DuplicateToken(lent.0.as_raw_handle(), SecurityImpersonation, new) })?;
    Ok(WorkerTokens { locked, lent })
}

/// Lets in the session's own SID, which is the only one that the locked token is not denied.
fn logon_entry(groups: &[SID_AND_ATTRIBUTES]) -> io::Result<String> {
    let logon = groups.iter().find(|it| it.Attributes & SE_GROUP_LOGON_ID as u32 != 0);
    logon.map_or(Ok(String::new()), |it| Ok(format!("(A;;GA;;;{})", sid_text(it.Sid)?)))
}

fn sid_text(sid: *mut c_void) -> io::Result<String> {
    // SAFETY: each caller's SID is live, and the text that is made of it ends in a zero.
    unsafe {
        let text = Local::from(|it| succeeded(ConvertSidToStringSidW(sid, it.cast())))?;
        let units = (0..).map(|index| *text.0.cast::<u16>().add(index)).take_while(|it| *it != 0);
        Ok(String::from_utf16_lossy(&Vec::from_iter(units)))
    }
}

/// A level of integrity can be lowered, but never raised again.
pub fn become_untrusted() -> io::Result<()> {
    let sid = Local::sid(UNTRUSTED)?;
    let label = TOKEN_MANDATORY_LABEL {
        Label: SID_AND_ATTRIBUTES { Sid: sid.0, Attributes: SE_GROUP_INTEGRITY as u32 },
    };
    // SAFETY: the SID is live.
    Token::own(TOKEN_ADJUST_DEFAULT)?.set(TokenIntegrityLevel, &label, unsafe { GetLengthSid(sid.0) })
}

pub fn has_our_user(process: HANDLE) -> io::Result<bool> {
    Ok(Token::of(process, TOKEN_QUERY)?.user()? == Token::own(TOKEN_QUERY)?.user()?)
}

/// Takes away all that other users may do with a file or a folder, unless it has been given a list of its own.
pub fn close_to_others(path: &Path) -> io::Result<()> {
    let name = wide(path.canonicalize()?);
    let (mut control, mut revision) = (0, 0);
    // SAFETY: the name ends in a zero, the list outlives its use, and the calls write only to locals.
    unsafe {
        let (what, none) = (DACL_SECURITY_INFORMATION, null_mut());
        let old = Local::from(|it| {
            no_error(GetNamedSecurityInfoW(
                name.as_ptr(),
                SE_FILE_OBJECT,
                what,
                none,
                none,
                null_mut(),
                null_mut(),
                it,
            ))
        })?;
        succeeded(GetSecurityDescriptorControl(old.0, &raw mut control, &raw mut revision))?;
        if control & SE_DACL_PROTECTED != 0 {
            return Ok(());
        }
        let user = Token::own(TOKEN_QUERY)?.user()?;
        let (_descriptor, list) = Local::descriptor(&format!("D:P(A;OICI;FA;;;{user})(A;OICI;FA;;;SY)"))?;
        let what = what | PROTECTED_DACL_SECURITY_INFORMATION;
        no_error(SetNamedSecurityInfoW(
            name.as_ptr(),
            SE_FILE_OBJECT,
            what,
            null_mut(),
            null_mut(),
            list,
            null(),
        ))
    }
}
