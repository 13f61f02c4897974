//! Another driver's device in our platform.

use std::ffi::c_void;
use std::fs;
use std::ptr::{null, null_mut};
use std::sync::mpsc;
use std::time::Duration;

use crate::support::host::*;
use crate::support::lab::{Lab, Process, driver, names};
use crate::support::{COMPANIONS, assert_mentions};

const INCREMENT: &str = "
    kernel void increment(global uchar *bytes) { bytes[get_global_id(0)]++; }
    kernel void copy(global const uchar *from, global uchar *to) {
        to[get_global_id(0)] = from[get_global_id(0)];
    }";

/// Runs the test's program beside a virtual board, with each companion. Returns the logs.
fn with_each(lab: &mut Lab) -> [String; 2] {
    COMPANIONS.map(|companion| lab.boards(&format!("virtual {companion}")).run(""))
}

fn of_type(wanted: u64) -> Vec<cl_device_id> {
    let (mut found, mut count) = (vec![null_mut(); 8], 0);
    cl!(clGetDeviceIDs(platform(), wanted, 8, found.as_mut_ptr(), &mut count));
    found[..count as usize].to_vec()
}

/// Runs the program's `increment` on every device.
fn check_increment(context: &Context, program: &Program) {
    for device in 0..devices().len() {
        let (queue, bytes) = (context.queue(device, 0), context.buffer(&[1, 2, 255]));
        queue.launch(&program.kernel_with("increment", &[&bytes]), &[3], &[]);
        assert_eq!(queue.read(&bytes), Ok(vec![2, 3, 0]));
    }
}

#[test]
fn it_comes_first_under_its_own_type_and_what_is_not_forwarded_is_absent() {
    with_each(&mut Lab::with_program(|_| {
        let [companion, board] = devices()[..] else { panic!("there should be two devices") };
        assert_eq!(of_type(CL_DEVICE_TYPE_CPU), [companion]);
        assert_eq!(of_type(CL_DEVICE_TYPE_DEFAULT), [companion]);
        assert_eq!(of_type(CL_DEVICE_TYPE_CUSTOM), [board]);
        let ask = |query| query!(clGetDeviceInfo(companion, query));
        assert_eq!(number(ask(CL_DEVICE_COMPILER_AVAILABLE)), 1);
        assert_eq!(number(ask(CL_DEVICE_PLATFORM)), platform() as u64);
        let extensions = text(ask(CL_DEVICE_EXTENSIONS));
        assert!(
            extensions.contains("cl_khr_fp64") && !extensions.contains("cl_khr_spir "),
            "{extensions}"
        );
    }));
}

#[test]
fn a_kernel_too_finds_pipes_absent_and_keeps_its_line_numbers() {
    const SOURCE: &str = "\u{FEFF}kernel void ask(global uchar *out) {
        #if defined(__IMAGE_SUPPORT__) && !defined(__opencl_c_pipes)
            *out = __LINE__;
        #endif
        }";
    with_each(&mut Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let out = context.zeros(1);
        // Neither companion has pipes, so the option stands in for a compiler that defines the macro.
        let program = context.source(SOURCE);
        assert_eq!(program.build(c"-D__opencl_c_pipes=1"), 0);
        queue.launch(&program.kernel_with("ask", &[&out]), &[1], &[]);
        assert_eq!(queue.read(&out), Ok(vec![3]));
    }));
}

#[test]
fn every_kind_of_argument_arrives() {
    const SOURCE: &str = "
        typedef struct { int first; float second; } pair;
        kernel void sum(global long *out, constant char *table, local long *room, global int *none,
                        char small, long large, pair both, int4 vector) {
            size_t own = get_local_id(0);
            room[own] = table[own] + small + large + both.first + (long)both.second + vector.w;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_id(0)] = room[1 - own] + (none == 0);
        }";
    with_each(&mut Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (whole, table) = (context.zeros(256), context.buffer(&[10, 20]));
        let out = whole.part(0, 128, 32).unwrap();
        let kernel = context.compiled(SOURCE).kernel_with("sum", &[&out, &table]);
        ok!(clSetKernelArg(kernel.0, 2, 16, null()));
        let launch = |local: &[usize]| queue.try_launch(&kernel, [&[2], &[2], local], &[]);
        assert_eq!(launch(&[2]).err(), Some(CL_INVALID_KERNEL_ARGS));
        assert_eq!(kernel.set(4, 1_i32), CL_INVALID_ARG_SIZE);
        assert_eq!(kernel.set(8, 1_i32), CL_INVALID_ARG_INDEX);
        assert_eq!(kernel.set(1, queue.0), CL_INVALID_MEM_OBJECT);
        let pair = [300, 4000_f32.to_bits()];
        let statuses = [
            kernel.set(3, null::<c_void>()),
            kernel.set(4, -1_i8),
            kernel.set(5, 1_i64 << 40),
            kernel.set(6, pair),
            kernel.set(7, [0, 0, 0, 50_000_i32]),
        ];
        assert_eq!(statuses, [0; 5]);
        assert_eq!(launch(&[3]).err(), Some(CL_INVALID_WORK_GROUP_SIZE));
        // A launch keeps the arguments that it was given, however late it goes.
        let gate = context.user_event();
        queue.try_launch(&kernel, [&[2], &[2], &[2]], &[&gate]).unwrap();
        assert_eq!(kernel.set(5, 0_i64), 0);
        gate.set(CL_COMPLETE);
        let bytes = queue.read(&whole).unwrap();
        let longs = Vec::from_iter(bytes[128..160].chunks(8).map(|long| number(Ok(long.into()))));
        assert_eq!(longs, [0, 0, (1 << 40) + 54_320, (1 << 40) + 54_310]);
        assert_eq!(number(query!(clGetKernelInfo(kernel.0, CL_KERNEL_NUM_ARGS))), 8);
        assert_eq!(text(query!(clGetKernelArgInfo(kernel.0, 1, CL_KERNEL_ARG_NAME))), "table");
    }));
}

#[test]
fn programs_come_from_source_from_binaries_and_from_linking() {
    with_each(&mut Lab::with_program(|_| {
        let context = Context::new();
        let broken = context.source("kernel void f() { no_such_name++; }");
        assert_eq!(broken.build(c""), CL_BUILD_PROGRAM_FAILURE);
        assert_mentions(&broken.log(0), &["no_such_name"]);
        assert_eq!(broken.kernel("f").err(), Some(CL_INVALID_PROGRAM_EXECUTABLE));

        let built = context.compiled(INCREMENT);
        assert_mentions(
            &text(query!(clGetProgramInfo(built.0, CL_PROGRAM_KERNEL_NAMES))),
            &["increment", ";", "copy"],
        );
        let again = context.load(&built.binaries()).unwrap();
        assert_eq!(again.build(c""), 0);
        check_increment(&context, &again);

        let header = context.source("uchar next(uchar);");
        let parts = [
            "#include \"next.h\"\nkernel void increment(global uchar *b) { b += get_global_id(0); *b = next(*b); }",
            "uchar next(uchar byte) { return byte + STEP; }",
        ]
        .map(|text| context.source(text));
        for part in &parts {
            assert_eq!(part.compile(c"-DSTEP=1", Some((&header, c"next.h"))), 0);
        }
        let (status, linked) = context.link(c"", &[&parts[0], &parts[1]]);
        assert_eq!(status, 0);
        check_increment(&context, &linked.unwrap());
    }));
}

#[test]
fn a_kernel_on_a_device_that_cannot_take_it_is_refused_with_the_reason() {
    const TOO_LARGE: &str = "
        kernel void roomy(global uchar *bytes) {
            local uchar room[40000];
            room[bytes[0]] = 55;
            barrier(CLK_LOCAL_MEM_FENCE);
            bytes[0] = room[bytes[1] + 10];
        }";
    let mut lab = Lab::with_program(|_| {
        let (context, companion) = Context::with_queue();
        let (board, bytes) = (context.queue(1, 0), context.buffer(&[10, 0, 0, 0]));
        let compiled = context.compiled(TOO_LARGE).kernel_with("roomy", &[&bytes]);
        companion.launch(&compiled, &[1], &[]);
        assert_eq!(companion.read(&bytes), Ok(vec![55, 0, 0, 0]));
        for (queue, kernel) in
            [(board, compiled), (companion, context.kernel("pocl.add.i8", &[&bytes; 3]))]
        {
            assert_eq!(
                queue.try_launch(&kernel, [&[], &[4], &[]], &[]).err(),
                Some(CL_INVALID_PROGRAM_EXECUTABLE)
            );
        }
    });
    let log = lab.boards(&format!("virtual {}", COMPANIONS[0])).run("");
    assert_mentions(
        &log,
        &["cannot be built for the board", "local memory", "CL_DEVICE_TYPE_CUSTOM"],
    );
}

#[test]
fn a_program_that_uses_only_the_companion_never_starts_the_boards_compiler() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (program, bytes) = (context.compiled(INCREMENT), context.buffer(&[1, 2, 255]));
        let again = context.load(&program.binaries()).unwrap();
        assert_eq!(again.build(c""), 0);
        queue.launch(&again.kernel_with("increment", &[&bytes]), &[3], &[]);
        assert_eq!(queue.read(&bytes), Ok(vec![2, 3, 0]));
    });
    let runs = lab.count_runs_of_clang();
    with_each(&mut lab);
    assert_eq!(runs(), 0);
}

#[test]
fn bytes_move_only_when_the_other_kind_of_device_has_changed_them() {
    let mut lab = Lab::with_program(|_| {
        let (context, companion) = Context::with_queue();
        let (board, program) = (context.queue(1, 0), context.compiled(INCREMENT));
        let (given, sum, copy) =
            (context.buffer(&[1; 4096]), context.zeros(4096), context.zeros(4096));
        let part = given.part(0, 1024, 128).unwrap();
        let add = context.kernel("pocl.add.i8", &[&given, &given, &sum]);
        let mut last = board.launch(&add, &[4096], &[]);
        // Its input is const, so the board's copy of that stays good.
        for changing in [
            program.kernel_with("copy", &[&given, &copy]),
            program.kernel_with("increment", &[&part]),
        ] {
            let changed = companion.launch(&changing, &[128], &[&last]);
            last = board.launch(&add, &[4096], &[&changed]);
        }
        let expected =
            Vec::from_iter((0..4096).map(|at| if (1024..1152).contains(&at) { 4 } else { 2 }));
        assert_eq!(board.read(&sum), Ok(expected));
    });
    lab.boards(&format!("{} virtual", COMPANIONS[0])).run_quietly("");
    let transfers = lab.traced("transfer");
    let sizes = transfers.iter().map(|transfer| transfer["args"]["bytes"].as_u64().unwrap());
    assert_eq!(
        Vec::from_iter(names(&transfers).into_iter().zip(sizes)),
        [("write", 4096), ("write", 128), ("read", 4096)]
    );
}

#[test]
fn work_goes_on_and_callbacks_come_while_the_program_makes_no_call() {
    with_each(&mut Lab::with_program(|_| {
        let (context, companion) = Context::with_queue();
        let (board, bytes) = (context.queue(1, 0), context.buffer(&[1]));
        let increment = context.compiled(INCREMENT).kernel_with("increment", &[&bytes]);
        let (double, gate) = (context.kernel("pocl.add.i8", &[&bytes; 3]), context.user_event());
        let mut last = companion.marker(&[&gate]);
        for _ in 0..5 {
            last = board.launch(&double, &[1], &[&companion.launch(&increment, &[1], &[&last])]);
        }
        let (sender, heard) = mpsc::channel();
        last.on(CL_COMPLETE, move |_, status| sender.send(status).unwrap());
        gate.set(CL_COMPLETE);
        assert_eq!(heard.recv_timeout(Duration::from_mins(1)), Ok(CL_COMPLETE));
        assert_eq!(companion.read(&bytes), Ok(vec![94]));

        let failing = context.user_event();
        let dependent = companion.launch(&increment, &[1], &[&failing]);
        failing.set(-1);
        assert_eq!(dependent.wait(), Err(DEPENDENCY_FAILED));
        assert_eq!(companion.read(&bytes), Ok(vec![94]));
    }));
}

#[test]
fn threads_share_it() {
    with_each(&mut Lab::with_program(|_| {
        let context = Context::new();
        let program = context.compiled(INCREMENT);
        std::thread::scope(|threads| {
            for _ in 0..6 {
                threads.spawn(|| {
                    let (queue, bytes) = (context.queue(0, 0), context.zeros(1));
                    let increment = program.kernel_with("increment", &[&bytes]);
                    for count in 1..=200 {
                        queue.launch(&increment, &[1], &[]);
                        assert!(count % 7 > 0 || queue.read(&bytes) == Ok(vec![count]));
                    }
                });
            }
        });
    }));
}

#[test]
fn a_program_may_exit_with_its_work_pending_or_finish_that_in_a_destructor() {
    let mut lab = Lab::new();
    let program = lab.compile("tests/c/companion_ends.c", &["-lOpenCL"]);
    for companion in COMPANIONS {
        lab.boards(companion);
        for way in ["pending", "destructor"].repeat(5) {
            Process::start(lab.command(&program).arg(way)).wait().succeeds();
        }
    }
}

#[test]
fn printf_reaches_the_programs_output() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let program = context
            .compiled(r#"kernel void say() { printf("item %d\n", (int)get_global_id(0)); }"#);
        queue.try_launch(&program.kernel("say").unwrap(), [&[41], &[1], &[]], &[]).unwrap();
        assert_eq!(queue.finish(), 0);
    });
    for companion in COMPANIONS {
        assert_mentions(&lab.boards(companion).start("").wait().succeeds().stdout, &["item 41\n"]);
    }
}

#[test]
fn what_cannot_be_a_companion_is_named_and_the_board_still_works() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        assert_eq!((devices().len(), context.check_doubling(&queue)), (1, Ok(())));
    });
    fs::copy(driver(), lab.path("copy.so")).unwrap();
    for (option, words) in [
        (format!("icd={}", driver().display()), "it is almacl itself"),
        ("icd=./copy.so".to_owned(), "it is almacl itself"),
        ("icd=libOpenCL.so.1".to_owned(), "it is the loader"),
        ("icd=libm.so.6".to_owned(), "it is not an OpenCL driver"),
        ("icd=./absent.so".to_owned(), "No such file"),
        ("platform=nonesuch".to_owned(), "there is no such driver"),
    ] {
        assert_mentions(&lab.boards(&format!("companion,{option} virtual")).run(""), &[words]);
    }
}

#[test]
fn run_adds_the_first_other_driver_unless_it_is_told_not_to() {
    let mut lab = Lab::new();
    fs::copy("/etc/OpenCL/vendors/pocl.icd", lab.path("vendors/pocl.icd")).unwrap();
    lab.write("vendors/z.icd", COMPANIONS[1].split_once('=').unwrap().1);
    let devices = |lab: &Lab, options| {
        let list = lab.typed(&format!("run {options} -- clinfo -l")).succeeds().stdout;
        assert_eq!(list.matches("Platform").count(), 1, "{list}");
        Vec::from_iter(list.lines().skip(1).map(|line| line.split_once(": ").unwrap().1.to_owned()))
    };
    let both = devices(lab.unset("ALMACL_BOARDS"), "");
    assert!(
        both.len() == 2 && !both[0].contains("Oclgrind") && both[1].contains("virtual"),
        "{both:?}"
    );
    assert_eq!(devices(&lab, "--no-companion"), both[1..]);
    assert_eq!(
        devices(lab.boards("companion,platform=oclgrind"), ""),
        ["Oclgrind Simulator", &both[1]]
    );
    assert_mentions(&lab.typed("boards").succeeds().stdout, &["Companion: Oclgrind Simulator"]);
    // The command hands these on to the program in a variable.
    lab.write("my files, 100%25/z.icd", COMPANIONS[1].split_once('=').unwrap().1);
    let config = lab.write("my files, 100%25/config.toml", "boards = ['companion,icd=z.icd']");
    lab.unset("ALMACL_BOARDS").set("ALMACL_CONFIG", config);
    assert_eq!(devices(&lab, ""), ["Oclgrind Simulator", &both[1]]);
}
