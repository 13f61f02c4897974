//! Compiles a Cranelift function into executable memory.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{self as clif, ExternalName, LibCall};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, FinalizedMachReloc, FinalizedRelocTarget};
use memmap2::{Mmap, MmapMut};

/// The most stack that a function may use. Only spilled registers are there, and no arrays.
const MAX_STACK: u32 = 256 << 10;

/// Describes the processor that we run on.
pub fn host() -> Result<OwnedTargetIsa, String> {
    let mut flags = settings::builder();
    let choices = [
        // The IR is optimised already. Cranelift's optimiser would move all arithmetic behind the
        // loads and checks that follow it, and so keep many more vectors alive.
        ("opt_level", "none"),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("unwind_info", "false"),
    ];
    for (name, value) in choices {
        flags.set(name, value).map_err(|error| error.to_string())?;
    }
    let isa = cranelift_native::builder()?.finish(settings::Flags::new(flags));
    isa.map_err(|error| error.to_string())
}

/// Machine code, which is unmapped when this is dropped. It is never writable and executable at once.
pub struct Code(Mmap);

impl Code {
    pub fn compile(isa: &dyn TargetIsa, function: clif::Function) -> Result<Code, String> {
        let mut context = Context::for_function(function);
        let compiled = context.compile(isa, &mut ControlPlane::default());
        let buffer = &compiled.map_err(|error| format!("{:?}", error.inner))?.buffer;
        let stack = buffer.frame_layout().map_or(0, |layout| layout.frame_to_fp_offset);
        if stack > MAX_STACK {
            return Err(format!("it needs {stack} bytes of stack, and the limit is {MAX_STACK}"));
        }
        let no_memory = |error| format!("there is no executable memory: {error}");
        let mut memory = MmapMut::map_anon(buffer.data().len()).map_err(no_memory)?;
        memory.copy_from_slice(buffer.data());
        for relocation in buffer.relocs() {
            let address = resolve(relocation).ok_or_else(|| format!("it needs {relocation:?}"))?;
            memory[relocation.offset as usize..][..8].copy_from_slice(&address.to_le_bytes());
        }
        // Linux synchronises the instruction cache when a fresh page becomes executable.
        Ok(Code(memory.make_exec().map_err(no_memory)?))
    }

    pub fn address(&self) -> *const u8 {
        self.0.as_ptr()
    }
}

/// The address of a function that Cranelift calls in place of an instruction that the processor lacks.
fn resolve(relocation: &FinalizedMachReloc) -> Option<u64> {
    macro_rules! address_of {
        ($method:ident, $ty:ty, $($parameter:ident),+) => {{
            extern "C" fn function($($parameter: $ty),+) -> $ty {
                <$ty>::$method($($parameter),+)
            }
            function as *const ()
        }};
    }
    let FinalizedRelocTarget::ExternalName(ExternalName::LibCall(call)) = relocation.target else {
        return None;
    };
    let address = match call {
        LibCall::FmaF32 => address_of!(mul_add, f32, a, b, c),
        LibCall::FmaF64 => address_of!(mul_add, f64, a, b, c),
        LibCall::CeilF32 => address_of!(ceil, f32, a),
        LibCall::CeilF64 => address_of!(ceil, f64, a),
        LibCall::FloorF32 => address_of!(floor, f32, a),
        LibCall::FloorF64 => address_of!(floor, f64, a),
        LibCall::TruncF32 => address_of!(trunc, f32, a),
        LibCall::TruncF64 => address_of!(trunc, f64, a),
        LibCall::NearestF32 => address_of!(round_ties_even, f32, a),
        LibCall::NearestF64 => address_of!(round_ties_even, f64, a),
        _ => return None,
    };
    (relocation.kind == Reloc::Abs8 && relocation.addend == 0).then_some(address as u64)
}
