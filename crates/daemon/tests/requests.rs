//! Properties of the daemon's decoder and validator. `fuzz/` drives the same harness.

use std::sync::Arc;

use almacl::Fabric;
use almacl_compiler::{Program, text};
use almacl_daemon::fuzzing::{Access, FuzzHarness};
use almacl_device::{Placement, Priority};
use almacl_protocol::{
    self as protocol, Action, Argument, Block, Buffer, CompiledArgument, Header, IndexSpace,
    KernelHandle, MAX_BODY, Request,
};
use fastrand::Rng;

/// A number that is mostly small, and often near a limit.
fn number(rng: &mut Rng) -> u64 {
    match rng.u8(..12) {
        0 => rng
            .choice([u64::MAX, 1 << 63, 1 << 32, 8 << 20, 1 << 20, 4096])
            .unwrap()
            .wrapping_add(rng.u64(..3))
            .wrapping_sub(1),
        1 => rng.u64(..),
        2..5 => 128 * rng.u64(..4),
        5..8 => rng.u64(..3),
        _ => rng.u64(..100),
    }
}

fn request(rng: &mut Rng) -> Request {
    let buffer = |rng: &mut Rng| {
        let handle = rng.u64(..4);
        Buffer { handle, size: if rng.u8(..30) == 0 { number(rng) } else { 300 << handle } }
    };
    let block = |rng: &mut Rng| Block {
        buffer: buffer(rng),
        placement: Placement {
            offset: number(rng),
            row_pitch: number(rng),
            slice_pitch: number(rng),
        },
    };
    let extent = [number(rng), number(rng), if rng.u8(..9) == 0 { number(rng) } else { 1 }];
    let action = match rng.u8(..8) {
        0 => Action::Write { at: number(rng), to: block(rng), extent },
        1 => Action::Read { from: block(rng), at: number(rng), extent },
        2 => Action::Copy { from: block(rng), to: block(rng), extent },
        3 => Action::Fill {
            buffer: buffer(rng),
            offset: number(rng),
            size: number(rng),
            pattern: vec![1; rng.usize(..5)],
        },
        4 => Action::Free { handle: rng.u64(..4) },
        _ => {
            let argument = |rng: &mut Rng| {
                if rng.u8(..5) == 0 {
                    Argument::Scalar(number(rng))
                } else {
                    Argument::Buffer { buffer: buffer(rng), origin: number(rng) & !127 }
                }
            };
            let arguments = (0..rng.u8(2..6)).map(|_| argument(rng)).collect();
            Action::Launch {
                kernel: rng.u32(..=almacl_kernels::all().count() as u32),
                grid: [number(rng) as u32, number(rng) as u32, 1 + u32::from(rng.u8(..8) == 0)],
                first: number(rng),
                arguments,
            }
        }
    };
    Request {
        serial: number(rng),
        after: rng.bool().then(|| number(rng)),
        priority: Priority::Low,
        is_strict: rng.bool(),
        is_timed: rng.bool(),
        action,
    }
}

fn body_of(request: &Request) -> Vec<u8> {
    protocol::encode(request, &mut [0; MAX_BODY]).unwrap().to_vec()
}

fn frame_of(body: &[u8]) -> Vec<u8> {
    [&Header { body_size: body.len(), payload: 0..0 }.encode(), body].concat()
}

fn harness() -> FuzzHarness {
    let board = "virtual,synthesis=off".parse().unwrap();
    FuzzHarness::new(Fabric::open(&board, 0, &Arc::default()).unwrap()).unwrap()
}

#[test]
fn a_request_is_read_back_whole_and_no_shorter_or_longer_one_is() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..5000 {
        let request = request(&mut rng);
        let body = body_of(&request);
        assert_eq!(protocol::decode(&body), Ok(request));
        assert!(protocol::decode::<Request>(&body[..rng.usize(..body.len())]).is_err());
        assert!(protocol::decode::<Request>(&[&body[..], &[0]].concat()).is_err());
    }
}

#[test]
fn no_request_reaches_outside_its_own_buffers_however_damaged() {
    let harness = harness();
    let (mut rng, mut admitted) = (Rng::with_seed(2), 0);
    for _ in 0..200_000 {
        let mut frames = Vec::new();
        for body in [(); 2].map(|()| body_of(&request(&mut rng))) {
            frames.extend(frame_of(&body));
        }
        for _ in 0..rng.u8(..4).saturating_sub(1) {
            let at = rng.usize(..frames.len());
            frames[at] = rng.u8(..);
        }
        let accesses = harness.accesses_of(&frames);
        assert!(accesses.iter().all(Access::is_in_bounds), "{frames:?}");
        admitted += usize::from(!accesses.is_empty());
    }
    assert!(admitted > 2000, "{admitted}");
}

#[test]
fn no_launch_of_a_compiled_kernel_reaches_outside_its_own_buffers() {
    const KERNEL: &str = r#"
        kernel "store"
        parameter global "data" "int*"
        parameter value 4 "number" "int"
        parameter local "room" "int*"
        object m0 "data" buffer 0
        object m1 "room" local_argument 2
        b0:
          v0: i64 = global_id 0
          v1: i32 = argument 1, 0
          v2: i32 = store m0[v0], v1
          return"#;
    let binary = Program::from_kernels(vec![text::parse(KERNEL).unwrap()]).unwrap().to_binary();
    let kernel = KernelHandle { program: 1, kernel: 2 };
    let (harness, mut rng, mut admitted) = (harness(), Rng::with_seed(3), 0);
    for _ in 0..20_000 {
        let mut usually = |usual| if rng.u8(..12) == 0 { number(&mut rng) } else { usual };
        let range = Box::new(IndexSpace {
            dimensions: usually(2) as u32,
            offset: [5, 0, 0].map(&mut usually),
            global: [64, 2, 1].map(&mut usually),
            local: [16, 1, 1].map(&mut usually),
        });
        let buffer = Buffer { handle: 1, size: usually(1000) };
        let mut arguments = vec![
            CompiledArgument::Buffer { buffer, window: usually(128)..usually(1000) },
            CompiledArgument::Value(vec![7; usually(4) as usize % 100]),
            CompiledArgument::Local(usually(64) as u32),
            CompiledArgument::NullBuffer,
        ];
        arguments.swap(0, usually(0) as usize % 4);
        arguments.truncate(usually(3) as usize);
        let mut frames = Vec::new();
        for action in [
            Action::DefineKernel { kernel, binary: binary.clone(), pins: None },
            Action::LaunchCompiled { kernel, range, arguments },
        ] {
            frames.extend(frame_of(&body_of(&Request { action, ..request(&mut rng) })));
        }
        let accesses = harness.accesses_of(&frames);
        assert!(accesses.iter().all(Access::is_in_bounds), "{frames:?}");
        admitted += usize::from(!accesses.is_empty());
    }
    assert!((2000..18_000).contains(&admitted), "{admitted}");
}
