//! The compiled kernels that one session has defined. No other session can name them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use almacl::TenantProgram;
use almacl_compiler::{Program, ir};
use almacl_device::{Argument, Fault, FaultKind, Kernel, Launch, NdRange};
use almacl_protocol::{KernelHandle, MAX_KERNEL_SIZE};
use bitstream_db::Digest;
use parking_lot::Mutex;

use crate::account::{Account, Charge};

/// The daemon may generate CPU code for a kernel, and cannot interrupt that.
const MAX_INSTRUCTIONS: usize = 200_000;
const MAX_BLOCKS: usize = 10_000;
/// A kernel's IR and its CPU code take about this many times the size of its binary.
const CHARGE_PER_BYTE: u64 = 16;
const MIN_CHARGE: u64 = 64 << 10;
const MAX_NAME_LENGTH: usize = 128;

pub(crate) struct ProgramTable {
    account: Arc<Account>,
    /// By handle. The client picks those, so these maps have a hash that it cannot foresee.
    programs: HashMap<u64, ClientProgram>,
}

struct ClientProgram {
    on_board: TenantProgram,
    kernels: HashMap<u64, Arc<ClientKernel>>,
    charges: Charges,
}

/// What a program's kernels count for. The board may keep them all for as long as it runs one of them.
type Charges = Arc<Mutex<Vec<Charge>>>;

pub(crate) struct ClientKernel {
    pub name: String,
    on_board: Arc<dyn Kernel>,
    _charges: Charges,
}

impl ProgramTable {
    pub(crate) fn new(account: Arc<Account>) -> Self {
        Self { account, programs: HashMap::new() }
    }

    pub(crate) fn get(&self, handle: KernelHandle) -> Option<&Arc<ClientKernel>> {
        self.programs.get(&handle.program)?.kernels.get(&handle.kernel)
    }

    /// Verifies a kernel and gives it to the board. A refused one leaves nothing behind.
    pub(crate) fn define(
        &mut self,
        handle: KernelHandle,
        binary: &[u8],
        pins: Option<Vec<Digest>>,
    ) -> Result<(), Fault> {
        let account = &self.account;
        let size = binary.len() + pins.as_deref().map_or(0, size_of_val);
        let bytes = (CHARGE_PER_BYTE * size as u64).max(MIN_CHARGE);
        let charge = account.charge(bytes, format_args!("a kernel that takes {bytes} bytes"))?;
        let code = read_kernel(binary).map_err(|why| Fault::new(FaultKind::Refused, why))?;
        let name = code.name.clone();
        let (on_board, program) = match self.programs.entry(handle.program) {
            Entry::Occupied(known) => {
                (known.get().on_board.add_kernel(code, pins)?, known.into_mut())
            }
            Entry::Vacant(place) => {
                let program = ClientProgram {
                    on_board: account.board.add_program(account.tenant.clone()),
                    kernels: HashMap::new(),
                    charges: Charges::default(),
                };
                (program.on_board.add_kernel(code, pins)?, place.insert(program))
            }
        };
        on_board.prefetch();
        program.charges.lock().push(charge);
        let kernel = ClientKernel { name, on_board, _charges: program.charges.clone() };
        program.kernels.insert(handle.kernel, Arc::new(kernel));
        Ok(())
    }

    pub(crate) fn free(&mut self, program: u64) {
        self.programs.remove(&program);
    }
}

impl ClientKernel {
    pub(crate) fn parameter_count(&self) -> usize {
        self.on_board.parameters().len()
    }

    /// Checks a launch that has an argument for each parameter. Returns `None` for an empty range.
    pub(crate) fn prepare(
        &self,
        range: &NdRange,
        arguments: &[Argument],
    ) -> Result<Option<Arc<dyn Launch>>, Fault> {
        match self.on_board.prepare(range, arguments) {
            Ok(prepared) => Ok(prepared.map(|prepared| prepared.launch)),
            Err(error) => Err(Fault::new(FaultKind::Foreign(error.code), error.message)),
        }
    }
}

/// Decodes and verifies a client's binary, and makes the names in it fit to be logged.
fn read_kernel(binary: &[u8]) -> Result<ir::Kernel, String> {
    if binary.len() > MAX_KERNEL_SIZE {
        return Err(format!("a daemon takes kernels of up to {MAX_KERNEL_SIZE} bytes"));
    }
    let kernels = Program::from_binary(binary).map_err(|error| error.to_string())?.into_kernels();
    let Ok([mut code]) = <[ir::Kernel; 1]>::try_from(kernels) else {
        return Err("the program binary is not an executable with one kernel".to_owned());
    };
    let parameters = code.parameters.iter_mut().map(|parameter| &mut parameter.name);
    let objects = code.objects.iter_mut().map(|object| &mut object.name);
    for name in parameters.chain(objects).chain([&mut code.name]) {
        *name = name.escape_debug().take(MAX_NAME_LENGTH).collect();
    }
    for (what, count, limit) in [
        ("instructions", code.function.values.len(), MAX_INSTRUCTIONS),
        ("basic blocks", code.function.blocks.len(), MAX_BLOCKS),
    ] {
        if count > limit {
            let name = &code.name;
            return Err(format!(
                "the kernel {name} has {count} {what}, and a daemon takes {limit}"
            ));
        }
    }
    Ok(code)
}
