//! Single instructions and short sequences whose C has been wrong. The benchmark's `instructions` tries thousands.

use std::path::Path;

use fixtures::instructions::{self, PROCESSORS, Verdict};
use fixtures::{Subject, Target};
use serde_json::json;

use crate::support::{Home, assert_has};

/// `lines` has semicolons between the instructions.
#[track_caller]
fn assert_verdicts(processor: &str, lines: &str, expected: Verdict) {
    let (home, lines) = (Home::new(), Vec::from_iter(lines.split(';').map(str::trim)));
    let processor = PROCESSORS.into_iter().find(|it| it.name == processor).unwrap();
    let export = |program: &Path, project: &Path| {
        home.printed("export", program, &["c", project.to_str().unwrap()]);
    };
    let verdicts = instructions::judge(processor, &lines, &home.path(""), export);
    let others = Vec::from_iter(lines.iter().zip(verdicts).filter(|it| it.1 != expected));
    assert!(others.is_empty(), "{others:?}");
}

#[test]
fn x86_instructions_do_what_the_processor_does() {
    let lines = "mov dh, cl; neg rsi; lzcnt rcx, rcx; bzhi rcx, rcx, rdx; xchg dword ptr [rdx + 8], eax; \
        xadd dword ptr [rdx], ecx; cmpxchg dword ptr [rdx], ecx; movmskps r8d, xmm1; vmovd ecx, xmm0; vpmovmskb esi, xmm8; \
        psllq xmm8, xmm6; pslld xmm6, xmm0; psrlw xmm1, xmm2; psrad xmm9, xmm8; psrld xmm1, xmmword ptr [rax]; \
        psrldq xmm3, 13; palignr xmm0, xmm0, 8; palignr xmm6, xmm1, 20; pblendvb xmm9, xmm7, xmm0; phsubw xmm1, xmm2";
    assert_verdicts("x86-64", lines, Verdict::Right);
}

#[test]
fn x87_instructions_do_what_the_processor_does() {
    let moves = ["b", "e", "be", "u", "nb", "ne", "nbe", "nu"]
        .map(|it| format!("fucomi st, st(1)\nfcmov{it} st, st(1)"));
    let sums = ["add", "sub", "subr", "mul", "div", "divr"].into_iter().flat_map(|it| {
        [
            format!("f{it} st, st(1)"),
            format!("f{it} st(1), st"),
            format!("f{it}p st(1), st\nfld1"),
            format!("fi{it} word ptr [rax + 32]"),
        ]
    });
    let others = [
        "fxch",
        "fabs",
        "fchs",
        "fcomi st, st(1)",
        "fist dword ptr [rax + 32]",
        "fisttp word ptr [rax + 32]\nfldz",
    ];
    // Whole numbers are no NaNs, whose bits C leaves open.
    let whole = |own: String| {
        format!(
            "fild word ptr [rax]\nfild word ptr [rax + 8]\n{own}\nfstp qword ptr [rax + 16]\nfstp qword ptr [rax + 24]\ntest al, al"
        )
    };
    let lines = Vec::from_iter(moves.into_iter().chain(sums).chain(others.map(String::from)).map(whole));
    assert_verdicts("x86-64", &lines.join(";"), Verdict::Right);
}

#[test]
fn aarch64_instructions_do_what_the_processor_does() {
    let lines = "ldar w1, [x2]; ldadd w0, w0, [x1]; cas w0, w1, [x2]; swpb w0, w1, [x2]; ldpsw x1, x2, [x0]; \
        ldursb w2, [x0, #-1]; ldrsh w2, [x0]; negs x4, x1; bsl v4.8b, v2.8b, v1.8b; addv b0, v0.8b; shl d1, d0, #32; \
        fmadd s0, s1, s2, s3; mov v0.s[1], w1; addp v0.16b, v0.16b, v0.16b; uzp2 v7.4s, v7.4s, v2.4s; sabd v5.4s, v5.4s, v6.4s; \
        cmeq v2.16b, v2.16b, #0; abs v3.16b, v3.16b; umull v3.2d, v3.2s, v7.2s; smaxv s0, v1.4s; shadd v7.4s, v7.4s, v24.4s";
    assert_verdicts("AArch64", lines, Verdict::Right);
}

#[test]
fn arm_mips_and_risc_v_instructions_do_what_the_processor_does() {
    let lines = "ands.w r3, r3, r2, lsr #1; bics r0, r0, #0xc0000000; mvns.w r2, r2, asr #24; rsbs r7, r6, #0; \
        vmov.32 d7[1], r2; vmov.16 d7[3], r2; vmov.8 d7[5], r2; uadd8 r5, r5, r7";
    assert_verdicts("ARM", lines, Verdict::Right);
    assert_verdicts("MIPS", "lwl $9, 8($4); lwr $5, 3($9); swl $5, 32($7); swr $8, 3($4)", Verdict::Right);
    assert_verdicts("RISC-V 64", "fclass.d a5, fa1", Verdict::Marked);
}

#[test]
fn sequences_that_mislead_the_core_agree_with_their_machine_code() {
    let own = ["bit_that_one_reader_ignores", "pointer_in_a_result_of_two"];
    let arm = ["copies_at_the_end_of_a_block", "switch_through_the_link_register"];
    for (target, names) in [(Target::Gcc, own), (Target::Cross("arm-linux-gnueabihf"), arm)] {
        let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("pitfalls.S"), target, "-shared"));
        let open = home.open(&fixture.stripped);
        for name in names {
            let result = open.call("check", json!({ "target": name }));
            assert_eq!(result["status"], "agrees", "{result}");
        }
        if target != Target::Gcc {
            assert_has(&open.code(arm[1]), &["case 2:"]);
            assert_has(
                &open.code("return_to_a_sum"),
                &["warning: this goes to an address that the function has computed"],
            );
        }
    }
}
