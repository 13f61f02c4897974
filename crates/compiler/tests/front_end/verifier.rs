//! The verifier refuses each way of breaking the rules of the IR.

use crate::support::assert_contains;
use almacl_compiler::verifier::verify;
use almacl_compiler::{Program, text};

const VALID: &str = include_str!("everything.ir");

#[test]
fn the_text_form_is_read_and_written_alike() {
    let kernel = text::parse(VALID).unwrap();
    verify(&kernel).unwrap();
    assert_eq!(text::print(&kernel), VALID);
    assert_eq!(text::parse("b0:\n  v0: i32 = add v1\n").unwrap_err().line, 2);
}

#[test]
fn one_wrong_line_is_found() {
    for (old, new, message) in [
        ("buffer 1", "buffer 2", "m1 does not match its parameter"),
        ("buffer 1", "buffer 0", "parameter 0 needs exactly one object"),
        ("local 16", "local 0", "m3 is empty"),
        ("local 16", "print", "2 printf buffers"),
        ("private 8", "private 0xffffffffffffffff", "bytes of private arrays"),
        ("value 8", "value 100000", "bytes of arguments"),
        ("argument 3, 4", "argument 3, 8", "v1 has operands or a result of the wrong type"),
        ("argument 3, 4", "argument 3, 2", "v1 has"),
        ("argument 3, 4", "argument 0, 0", "v1 has"),
        ("address m5", "address m7", "v2 names an object that does not exist"),
        ("local_id 2", "local_id 3", "v3 has"),
        ("sqrt v1", "clz v1", "v4 has"),
        ("@0:7", "@1:7", "v4 names a file"),
        ("add v2, v3", "add v2, v1", "v5 has"),
        ("add v2, v3", "add v2, v5", "v5 uses v5, which is not defined"),
        ("add v2, v3", "add v2, v99", "v5 uses a value that does not exist"),
        ("ult v5", "flt v5", "v6 has"),
        ("fconvert v4", "bitcast v4", "v7 has"),
        ("if v6", "if v5", "v9 has an offset or a condition of the wrong type"),
        ("v10: i8", "v10: i1", "v10 keeps an i1 in memory"),
        ("sext v10", "const 0x10000", "v11 has"),
        ("v11: i16 = sext v10", "v11: i16 = sext v10\nv11: i16 = sext v10", "v11 is defined twice"),
        ("v11: i16", "v19: i16", "not numbered in the order"),
        ("store m4", "store m5", "v14 writes constant data"),
        ("umax m0", "umax m4", "v15 is atomic"),
        ("m0[v0], v13", "m0[v0], v14", "v15 uses v14"),
        ("select v6, v9, v12", "const 0x1", "v13 belongs in the entry block"),
        ("jump b1(v9)", "jump b1(v0)", "do not match the parameters of b1"),
        ("jump b1(v9)", "jump b9", "b9, which does not exist"),
        ("jump b1(v9)", "barrier b1(v9)", "needs one preheader and one latch"),
        ("branch v6", "branch v5", "not an i1"),
        ("b1(v16)", "b0", "leads to the entry block"),
        ("b1(v16)", "b3(v16)", "both edges of b2 lead to b3"),
        ("barrier global b2", "branch v6, b2, b3(v9)", "the loop exit b3 has another predecessor"),
        ("  return", "  v19: i32 = add v15, v15\nreturn", "b3 uses v15 outside the loop"),
        ("  return", "  return\nb4:\nreturn", "b4 is unreachable"),
    ] {
        assert!(VALID.contains(old), "{old}");
        let kernel = text::parse(&VALID.replace(old, new)).unwrap();
        assert_contains(verify(&kernel).expect_err(new), &[message]);
        assert!(Program::from_kernels(vec![kernel]).is_err());
    }
}

#[test]
fn control_flow_must_be_reducible_and_in_order() {
    for (blocks, message) in [
        ("branch v0, b1, b2\n b1:\n jump b2\n b2:\n jump b1", "b2 leads back to b1"),
        (
            "jump b1\n b1:\n branch v0, b2, b3\n b2:\n return\n b3:\n jump b1",
            "the loop at b1 has gaps",
        ),
        (
            "branch v0, b1, b2\n b1:\n v1: i1 = or v0, v0\n jump b2\n b2:\n v2: i1 = or v1, v1",
            "v2 uses v1",
        ),
    ] {
        let kernel = text::parse(&format!("b0:\n v0: i1 = const 1\n {blocks}")).unwrap();
        assert_contains(verify(&kernel).unwrap_err(), &[message]);
    }
}
