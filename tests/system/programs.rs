//! Programs that a board compiles: source, SPIR-V and binaries, and their logs and queries.

use std::ffi::c_void;
use std::fs;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::mpsc;
use std::time::Duration;

use almacl_compiler::Toolchain;

use crate::support::host::*;
use crate::support::lab::{Lab, Process, names};
use crate::support::{KINDS_OF_BOARD, assert_mentions};

const SCALE: &str = "kernel void scale(global uchar *bytes) { bytes[get_global_id(0)] *= FACTOR; }";

/// Runs the program's `scale`, and returns the factor by which it multiplies.
fn factor_of(context: &Context, program: &Program) -> u8 {
    let (queue, bytes) = (context.queue(0, 0), context.buffer(&[0, 1, 10]));
    queue.launch(&program.kernel_with("scale", &[&bytes]), &[3], &[]);
    let [0, factor, tenfold] = queue.read(&bytes).unwrap()[..] else { panic!("0 was changed") };
    assert_eq!(tenfold, factor * 10);
    factor
}

fn build_info(program: &Program, name: u32) -> Result<Vec<u8>, cl_int> {
    query!(clGetProgramBuildInfo(program.0, devices()[0], name))
}

fn binary_type(program: &Program) -> u64 {
    number(build_info(program, CL_PROGRAM_BINARY_TYPE))
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

#[test]
fn a_kernel_with_every_kind_of_argument_runs_on_every_kind_of_board() {
    const SOURCE: &str = "
        typedef struct { char first; float second; } pair;
        kernel void mirror(global uint *out, constant uchar *table, local uint *room, global int *none,
                           long large, pair both, int4 vector) {
            size_t own = get_local_id(0) + 4 * get_local_id(1);
            room[own] = table[own] + (large >> 32) + both.first + (int)both.second + vector.w;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_id(0) - 100 + 8 * get_global_id(1)] = room[7 - own] + (none == 0);
        }";
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (whole, table) = (context.zeros(256), context.buffer(&[0, 1, 2, 3, 4, 5, 6, 7]));
        let out = whole.part(0, 128, 64).unwrap();
        let kernel = context.compiled(SOURCE).kernel_with("mirror", &[&out, &table]);
        ok!(clSetKernelArg(kernel.0, 2, 32, null()));
        let statuses = [
            kernel.set(3, null::<c_void>()),
            kernel.set(4, 20_i64 << 32),
            kernel.set(5, [0xFF, 300_f32.to_bits()]),
            kernel.set(6, [0, 0, 0, 4000_i32]),
        ];
        assert_eq!(statuses, [0; 4]);
        queue.try_launch(&kernel, [&[100, 0], &[8, 2], &[4, 2]], &[]).unwrap();
        let mut expected = [0; 64];
        expected[32..48]
            .copy_from_slice(&[7, 6, 5, 4, 7, 6, 5, 4, 3, 2, 1, 0, 3, 2, 1, 0].map(|it| it + 4320));
        assert_eq!(words(&queue.read(&whole).unwrap()), expected);
    });
    for board in KINDS_OF_BOARD {
        if board.contains("afocl") || board.contains("relative") {
            assert_mentions(
                &lab.boards(board).run(""),
                &["mirror runs on the CPU", "dialect=almacl"],
            );
        } else {
            lab.boards(board).with("fallback=never").run_quietly("");
            assert_eq!(names(&lab.traced("kernel")), ["mirror"], "{board}");
        }
    }
}

#[test]
fn the_log_has_clangs_messages_and_names_what_a_board_lacks() {
    Lab::with_program(|_| {
        let context = Context::new();
        for (source, words) in [
            ("kernel void f() {\n no_such_name++; }", &[":2:2", "no_such_name"][..]),
            ("int f(int n) { return n ? f(n - 1) * f(n - 2) : 1; }\nkernel void g(global int *n) { *n = f(*n); }", &["recurs"]),
            ("kernel void f(read_only image2d_t picture) {}", &[":1:", "image"]),
            ("int absent(void);\nkernel void f(global int *n) { *n = absent(); }", &["absent"]),
            (
                "kernel void f(global int *n) { local int big[9000]; big[*n] = 1; barrier(CLK_LOCAL_MEM_FENCE); *n = big[n[1]]; }",
                &["36000 bytes of local memory", "32768"],
            ),
        ] {
            let program = context.source(source);
            assert_eq!(program.build(c""), CL_BUILD_PROGRAM_FAILURE, "{source}");
            assert_mentions(&program.log(0), words);
            assert_eq!(number(build_info(&program, CL_PROGRAM_BUILD_STATUS)) as i32, CL_BUILD_ERROR);
            assert_eq!(program.kernel("f").err(), Some(CL_INVALID_PROGRAM_EXECUTABLE));
        }
        let doubtful = context.source("#warning mind the gap\nkernel void f() {}");
        assert_eq!(doubtful.build(c"--no-such-option"), CL_INVALID_BUILD_OPTIONS);
        assert_eq!(doubtful.build(c"-Werror"), CL_BUILD_PROGRAM_FAILURE);
        assert_eq!(doubtful.build(c""), 0);
        assert_mentions(&doubtful.log(0), &["warning", "mind the gap"]);
    })
    .run("");
}

#[test]
fn a_rebuild_takes_the_new_options_and_calls_back() {
    extern "C" fn built(_: cl_program, sender: *mut c_void) {
        cl!(&*sender.cast::<mpsc::Sender<()>>()).send(()).unwrap();
    }
    Lab::with_program(|_| {
        let context = Context::new();
        let program = context.source(SCALE);
        assert_eq!(program.build(c"-D FACTOR=2"), 0);
        assert_eq!(factor_of(&context, &program), 2);
        let kernel = program.kernel("scale").unwrap();
        assert_eq!(program.build(c"-DFACTOR=3"), CL_INVALID_OPERATION);
        drop(kernel);
        let (sender, heard) = mpsc::channel::<()>();
        let sender = (&raw const sender).cast_mut().cast();
        ok!(clBuildProgram(program.0, 0, null(), c"-DFACTOR=3".as_ptr(), Some(built), sender));
        heard.recv_timeout(Duration::from_mins(1)).unwrap();
        assert_eq!(text(build_info(&program, CL_PROGRAM_BUILD_OPTIONS)), "-DFACTOR=3");
        assert_eq!(factor_of(&context, &program), 3);
    })
    .run("");
}

#[test]
fn objects_and_libraries_are_linked_and_each_survives_as_a_binary() {
    Lab::with_program(|_| {
        let context = Context::new();
        let reloaded = |program: &Program, expected_type: u32| {
            let again = context.load(&program.binaries()).unwrap();
            assert_eq!([binary_type(program), binary_type(&again)], [u64::from(expected_type); 2]);
            again
        };
        let header = context.source("uchar factor(void);\n#define FACTOR factor()");
        let user = context.source(&format!("#include \"my/factor.h\"\n{SCALE}"));
        assert_eq!(user.compile(c"", Some((&header, c"my/factor.h"))), 0, "{}", user.log(0));
        let user = reloaded(&user, CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT as u32);
        let provider = context.source("uchar factor(void) { return SEVEN; }");
        assert_eq!(provider.compile(c"-DSEVEN=7", None), 0);

        let (status, incomplete) = context.link(c"", &[&user]);
        assert_eq!(status, CL_LINK_PROGRAM_FAILURE);
        assert_mentions(&incomplete.unwrap().log(0), &["factor"]);
        assert_eq!(context.link(c"-no-such-option", &[&user]).0, CL_INVALID_LINKER_OPTIONS);

        let library = context.link(c"-create-library", &[&provider]).1.unwrap();
        let library = reloaded(&library, CL_PROGRAM_BINARY_TYPE_LIBRARY as u32);
        let linked = context.link(c"", &[&user, &library]).1.unwrap();
        assert_eq!(factor_of(&context, &linked), 7);
        let again = reloaded(&linked, CL_PROGRAM_BINARY_TYPE_EXECUTABLE as u32);
        assert_eq!(again.build(c""), 0);
        assert_eq!(factor_of(&context, &again), 7);

        let mut damaged = linked.binaries();
        let middle = damaged[0].len() / 2;
        damaged[0][middle] ^= 1;
        assert_eq!(context.load(&damaged).err(), Some(CL_INVALID_BINARY));
    })
    .run("");
}

#[test]
fn spirv_needs_no_clang() {
    let mut lab = Lab::with_program(|_| {
        let context = Context::new();
        let load =
            |il: &[u8]| create!(clCreateProgramWithIL(context.0, il.as_ptr().cast(), il.len()));
        assert_eq!(load(b"not SPIR-V at all, at all").err(), Some(CL_INVALID_VALUE));
        let il = fs::read("scale.spv").unwrap();
        let program = Program(load(&il).unwrap());
        assert_eq!(query!(clGetProgramInfo(program.0, CL_PROGRAM_IL)), Ok(il));
        assert_eq!(program.build(c""), 0, "{}", program.log(0));
        assert_eq!(factor_of(&context, &program), 5);
    });
    let (tools, source) = (Toolchain::find().unwrap(), lab.write("scale.cl", SCALE));
    let run = |command: &mut Command| Process::start(command).wait().succeeds();
    let options = "-c -target spir64 -cl-std=CL1.2 -O0 -emit-llvm -DFACTOR=5 -o scale.bc";
    run(lab.command(tools.clang).args(options.split(' ')).arg(source));
    run(lab.command(tools.translator).args(["scale.bc", "-o", "scale.spv"]));
    lab.set("ALMACL_LLVM", lab.path("nothing")).run("");
}

#[test]
fn a_second_run_does_not_start_clang_unless_an_included_file_has_changed() {
    let mut lab = Lab::with_program(|factor| {
        let context = Context::new();
        let program = context.source(&format!("#include \"factor.h\"\n{SCALE}"));
        assert_eq!(program.build(c"-I \"my headers\""), 0, "{}", program.log(0));
        assert_eq!(factor_of(&context, &program).to_string(), factor);
    });
    let runs = lab.count_runs_of_clang();
    lab.write("my headers/factor.h", "#define FACTOR 2\n");
    lab.run_quietly("2");
    let after_first = runs();
    assert!(after_first > 0);
    lab.run_quietly("2");
    assert_eq!(runs(), after_first);
    lab.write("my headers/factor.h", "#define FACTOR 3\n");
    lab.run_quietly("3");
}

#[test]
fn kernels_describe_themselves_and_refuse_launches_that_do_not_suit_them() {
    const SOURCE: &str = "
        kernel __attribute__((reqd_work_group_size(4, 2, 1)))
        void swap(global const float *restrict from, global float *to, local float *room) {
            local float tile[8];
            size_t own = get_local_id(0) + 4 * get_local_id(1);
            room[own] = tile[own] = from[own];
            barrier(CLK_LOCAL_MEM_FENCE);
            to[own] = tile[7 - own] + room[own ^ 1];
        }
        kernel void other(void) {}";
    Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (program, buffer) = (context.source(SOURCE), context.zeros(32));
        assert_eq!(program.build(c"-cl-kernel-arg-info"), 0);
        assert_eq!(
            text(query!(clGetProgramInfo(program.0, CL_PROGRAM_KERNEL_NAMES))),
            "swap;other"
        );
        assert_eq!(program.kernel("third").err(), Some(CL_INVALID_KERNEL_NAME));
        let kernel = program.kernel_with("swap", &[&buffer, &buffer]);
        let first = |name| query!(clGetKernelArgInfo(kernel.0, 0, name));
        assert_eq!(text(first(CL_KERNEL_ARG_NAME)), "from");
        assert_eq!(text(first(CL_KERNEL_ARG_TYPE_NAME)), "float*");
        assert_eq!(
            number(first(CL_KERNEL_ARG_TYPE_QUALIFIER)),
            CL_KERNEL_ARG_TYPE_CONST | CL_KERNEL_ARG_TYPE_RESTRICT
        );
        let attributes = text(query!(clGetKernelInfo(kernel.0, CL_KERNEL_ATTRIBUTES)));
        assert_eq!(attributes, "reqd_work_group_size(4,2,1)");

        let launch = |local: &[usize]| queue.try_launch(&kernel, [&[], &[8, 2], local], &[]).err();
        assert_eq!(launch(&[4, 2]), Some(CL_INVALID_KERNEL_ARGS));
        assert_eq!(kernel.set(2, 0_u64), CL_INVALID_ARG_VALUE);
        assert_eq!(kernel.set(0, 0_u8), CL_INVALID_ARG_SIZE);
        ok!(clSetKernelArg(kernel.0, 2, 32 << 10, null()));
        assert_eq!(launch(&[4, 2]), Some(CL_OUT_OF_RESOURCES));
        ok!(clSetKernelArg(kernel.0, 2, 64, null()));
        let local =
            query!(clGetKernelWorkGroupInfo(kernel.0, null_mut(), CL_KERNEL_LOCAL_MEM_SIZE));
        assert_eq!(number(local), 32 + 64);
        assert_eq!(launch(&[8, 1]), Some(CL_INVALID_WORK_GROUP_SIZE));
        assert_eq!((launch(&[4, 2]), queue.finish()), (None, 0));
    })
    .run("");
}
