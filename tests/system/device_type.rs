//! Boards that report another type, for programs that insist on a GPU or a CPU.

use std::ptr::{null, null_mut};

use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::{COMPANIONS, assert_mentions};

fn context_of(device_type: u64) -> Result<Context, cl_int> {
    create!(clCreateContextFromType(null(), device_type, None, null_mut())).map(Context)
}

#[test]
fn a_program_that_insists_on_a_type_runs_on_a_board_that_reports_it() {
    let mut lab = Lab::with_program(|name| {
        let (wanted, other) = match name {
            "cpu" => (CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU),
            _ => (CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_CPU),
        };
        assert_eq!(context_of(other).err(), Some(CL_DEVICE_NOT_FOUND));
        if name.is_empty() {
            return assert_eq!(context_of(wanted).err(), Some(CL_DEVICE_NOT_FOUND));
        }
        assert_eq!(number(query!(clGetDeviceInfo(devices()[0], CL_DEVICE_TYPE))), wanted);
        for device_type in [wanted, CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_CUSTOM] {
            let context = context_of(device_type).unwrap();
            assert_eq!(context.check_doubling(&context.queue(0, 0)), Ok(()));
        }
    });
    for name in ["", "gpu", "cpu", " GPU"] {
        lab.set("ALMACL_DEVICE_TYPE", name).run_quietly(name);
    }
    lab.unset("ALMACL_DEVICE_TYPE").set("ALMACL_SUMMARY", "true");
    assert_mentions(&lab.run(""), &["no kernel ran", "--device-type gpu"]);
}

#[test]
fn run_sets_the_type_of_the_boards_alone_and_a_mistake_is_named() {
    let mut lab = Lab::new();
    lab.boards(&format!("{} virtual", COMPANIONS[0]));
    let run = lab.typed("run --device-type gpu -- clinfo --raw --prop CL_DEVICE_TYPE").succeeds();
    let types =
        Vec::from_iter(run.stdout.lines().filter_map(|line| line.split_whitespace().last()));
    assert_eq!(types, ["CL_DEVICE_TYPE_CPU", "CL_DEVICE_TYPE_GPU"]);

    assert_mentions(&lab.typed("run --device-type fpga -- true").stderr, &["neither gpu nor cpu"]);
    let refusal = lab.set("ALMACL_DEVICE_TYPE", "fpga").typed("run -- true").fails();
    assert_mentions(&refusal, &["ALMACL_DEVICE_TYPE", "neither gpu nor cpu"]);
}
