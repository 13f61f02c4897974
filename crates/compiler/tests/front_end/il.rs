//! SPIR-V that did not come from our own clang.

use crate::support::{assert_contains, run_once};
use almacl_compiler::{BuildError, ErrorKind, Il, Program, SpecializationError};
use std::process::Command;

const MODULE: &str = r#"
OpCapability Addresses
OpCapability Kernel
OpCapability Int64
OpMemoryModel Physical64 OpenCL
OpEntryPoint Kernel %main "k"
OpDecorate %count SpecId 7
OpDecorate %negate SpecId 8
%void = OpTypeVoid
%bool = OpTypeBool
%int = OpTypeInt 32 0
%pair = OpTypeStruct %int %int
%pointer = OpTypePointer CrossWorkgroup %int
%signature = OpTypeFunction %void %pointer
%zero = OpConstant %int 0
%one = OpConstant %int 1
%modulus = OpConstant %int 100
%count = OpSpecConstant %int 5
%negate = OpSpecConstantFalse %bool
%limit = OpSpecConstantOp %int IAdd %count %one
%start = OpConstantComposite %pair %zero %one
%main = OpFunction %void None %signature
%out = OpFunctionParameter %pointer
%entry = OpLabel
OpBranch %loop
%done = OpLabel
%negative = OpSNegate %int %a
%signed = OpSelect %int %negate %negative %a
%result = OpSMod %int %signed %modulus
OpStore %out %result
OpReturn
%loop = OpLabel
%i = OpPhi %int %one %entry %next %loop
%state = OpPhi %pair %start %entry %advanced %loop
%a = OpCompositeExtract %int %state 0
%b = OpCompositeExtract %int %state 1
%sum = OpIAdd %int %a %b
%advanced = OpCompositeConstruct %pair %b %sum
%next = OpIAdd %int %i %one
%again = OpULessThan %bool %i %limit
OpBranchConditional %again %loop %done
OpFunctionEnd
"#;

fn assemble(text: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), text).unwrap();
    let output = Command::new("spirv-as")
        .current_dir(&folder)
        .args(["--target-env", "spv1.0", "in", "-o", "out"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    std::fs::read(folder.path().join("out")).unwrap()
}

/// A module that computes a Fibonacci number, with specialization constants.
pub fn fibonacci() -> Vec<u8> {
    assemble(MODULE)
}

pub fn build(il: Il) -> Result<Program, BuildError> {
    almacl_compiler::build(&Program::from_il(il), "")
}

#[test]
fn specialization_constants_have_defaults_and_can_be_set() {
    let mut il = Il::new(&fibonacci()).unwrap();
    assert_eq!(run_once(&build(il.clone()).unwrap(), 1), [5]);
    il.specialize(7, &10u32.to_le_bytes()).unwrap();
    assert_eq!(run_once(&build(il.clone()).unwrap(), 1), [55]);
    il.specialize(8, &[1]).unwrap();
    assert_eq!(run_once(&build(il.clone()).unwrap(), 1), [45]);
    assert_eq!(il.specialize(9, &[1]), Err(SpecializationError::UnknownId(9)));
    assert_eq!(
        il.specialize(7, &[1]),
        Err(SpecializationError::WrongSize { expected: 4, given: 1 })
    );
}

#[test]
fn either_byte_order_is_read() {
    let little = fibonacci();
    let big: Vec<u8> = little.chunks(4).flat_map(|word| word.iter().rev().copied()).collect();
    assert!(Il::is_spirv(&big));
    assert_eq!(Il::new(&big).unwrap().to_bytes(), little);
}

#[test]
fn wrong_modules_get_a_reason() {
    assert_eq!(Il::new(b"kernel void k() {}  ").unwrap_err().kind, ErrorKind::InvalidInput);
    for (old, new, reason) in [
        ("Physical64", "Physical32", "addressing models"),
        ("Kernel %main", "GLCompute %main", "shaders"),
        ("OpFunctionEnd", "", "ends in the middle of a function"),
        ("OpSNegate %int %a", "OpSNegate %int %missing", "is not defined"),
        ("OpSNegate %int %a", "OpSNegate %int %again", "does not have the type"),
        ("OpSNegate", "OpDPdx", "does not support the instruction OpDPdx"),
        ("%one %entry %next %loop", "%one %entry", "lacks a value for a predecessor"),
        ("IAdd %count %one", "IAdd %limit %one", "nested more than 64 deep"),
    ] {
        assert_contains(
            Il::new(&assemble(&MODULE.replace(old, new))).and_then(build).unwrap_err(),
            &[reason],
        );
    }
}

#[test]
fn byte_offsets_from_llvm_spirv_19_are_understood() {
    let text = MODULE
        .replace("%signature =", "%byte = OpTypeInt 8 0\n%bytes = OpTypePointer CrossWorkgroup %byte\n%four = OpConstant %int 4\n%signature =")
        .replace("OpStore %out", "%moved = OpPtrAccessChain %bytes %out %four\n%second = OpBitcast %pointer %moved\nOpStore %second");
    assert_eq!(run_once(&build(Il::new(&assemble(&text)).unwrap()).unwrap(), 2), [0, 5]);
}
