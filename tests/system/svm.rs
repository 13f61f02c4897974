//! Shared virtual memory: pointers in kernels, its safety, its survival, and its calls.

use std::ffi::c_void;
use std::ptr::{from_ref, null, null_mut};
use std::sync::Mutex;

use crate::support::daemon::Daemon;
use crate::support::host::*;
use crate::support::lab::{Lab, names};
use crate::support::svm::POCL;
use crate::support::{COMPANIONS, assert_mentions};

const SOURCE: &str = "
    typedef struct Node { global struct Node *left, *right, *parent; long key; } Node;
    typedef struct { global int *to; } Link;

    // Each item looks for one key. It links that node to its parent, and says where it is.
    kernel void search(global Node *root, global ulong *found) {
        long key = get_global_id(0);
        global Node *node = root, *parent = 0;
        while (node && node->key != key) {
            parent = node;
            node = key < node->key ? node->left : node->right;
        }
        if (node) node->parent = parent;
        found[key] = (ulong)node;
    }
    kernel void around(global int *middle, global int *end) {
        middle[0] = middle[-1] + middle[1] + end[-1];
    }
    kernel void addresses(global int *a, global int *b, global ulong *out) {
        out[0] = (ulong)a; out[1] = (ulong)b; out[2] = a < b;
    }
    kernel void poke(global Link *link, global int *seen, int writes) {
        if (writes) *link->to = 7; else *seen = *link->to;
    }
    kernel void count(global Link *counters) { atomic_inc(counters[get_global_id(0) % 2].to); }
    kernel void plain(global int *numbers) { if (numbers) numbers[get_global_id(0)] += 1; }";

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Node {
    left: *mut Node,
    right: *mut Node,
    parent: *mut Node,
    key: i64,
}

/// A search tree with one allocation for each node, in the order of the keys.
struct Tree {
    nodes: Vec<*mut Node>,
    root: *mut Node,
    /// What each node holds once `search` has linked it to its parent.
    linked: Vec<Node>,
}

impl Tree {
    fn new(context: &Context, queue: &Queue, count: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(7);
        let nodes = Vec::from_iter((0..count).map(|_| context.shared::<Node>(0, rng.usize(1..8))));
        let null = null_mut();
        let linked =
            (0..count as i64).map(|key| Node { left: null, right: null, parent: null, key });
        let mut tree = Self { linked: linked.collect(), nodes, root: null };
        tree.root = tree.link(0..count, null);
        for (&node, linked) in tree.nodes.iter().zip(&tree.linked) {
            queue.store(node, &[Node { parent: null, ..*linked }]);
        }
        tree
    }

    fn link(&mut self, keys: std::ops::Range<usize>, parent: *mut Node) -> *mut Node {
        if keys.is_empty() {
            return null_mut();
        }
        let key = keys.start.midpoint(keys.end);
        let node = self.nodes[key];
        let (left, right) = (self.link(keys.start..key, node), self.link(key + 1..keys.end, node));
        self.linked[key] = Node { left, right, parent, key: key as i64 };
        node
    }

    /// Looks for every key, and for one that is absent.
    fn search(&self, context: &Context, program: &Program, queue: &Queue) -> Event {
        let (kernel, found) =
            (program.kernel("search").unwrap(), context.zeros(8 * self.nodes.len() + 8));
        assert_eq!(
            [kernel.set_pointer(0, self.root), kernel.set(1, found.0), kernel.list(&self.nodes)],
            [0; 3]
        );
        let launch = queue.launch(&kernel, &[self.nodes.len() + 1], &[]);
        let expected =
            self.nodes.iter().map(|node| node.addr()).chain([0]).flat_map(usize::to_le_bytes);
        assert!(queue.read(&found) == Ok(expected.collect()), "{}", told());
        launch
    }

    fn check(&self, queue: &Queue) {
        for (&node, linked) in self.nodes.iter().zip(&self.linked) {
            assert_eq!(queue.load(node, 1), Ok(vec![*linked]));
        }
    }
}

#[test]
fn every_device_follows_and_stores_the_hosts_pointers_across_allocations() {
    let mut lab = Lab::with_program(|place| {
        let context = Context::new();
        let program = context.compiled(SOURCE);
        let queues = Vec::from_iter((0..devices().len()).map(|device| context.queue(device, 0)));
        for (index, queue) in queues.iter().enumerate() {
            let tree = Tree::new(&context, queue, 1023);
            let launch = tree.search(&context, &program, queue);
            assert!(place.is_empty() || launch.ran_on() == place);
            let next = &queues[(index + 1) % queues.len()];
            tree.check(next);
            tree.search(&context, &program, next);

            let (counters, count) =
                (context.shared::<*mut i32>(CL_MEM_READ_ONLY, 2), program.kernel("count").unwrap());
            let targets = [(); 2].map(|()| context.shared::<i32>(0, 1));
            queue.store(counters, &targets);
            assert_eq!([count.set_pointer(0, counters), count.list(&targets)], [0; 2]);
            let clone = Kernel(create!(clCloneKernel(count.0)).unwrap());
            queue.launch(&clone, &[1001], &[]);
            assert_eq!(targets.map(|target| queue.load(target, 1).unwrap()[0]), [501, 500]);
        }
    });
    for options in
        ["fallback=never", "protect=checkpoint,regions=2,slice-items=256", "protect=verify"]
    {
        lab.boards("virtual").with(options).run("board");
    }
    lab.boards("virtual,synthesis=off").run("cpu");
    for boards in [POCL, &format!("{POCL} virtual virtual")] {
        lab.boards(boards).run_quietly("");
    }
}

#[test]
fn a_pointer_may_be_anywhere_in_its_allocation_and_other_buffers_keep_their_addresses_secret() {
    let mut lab = Lab::with_program(|kind| {
        let (context, queue) = Context::with_queue();
        let program = context.compiled(SOURCE);
        // The end of the first is not the start of the second, whatever its size.
        let [numbers, other] = [(); 2].map(|()| context.shared::<i32>(0, 64));
        queue.store(numbers, &Vec::from_iter(0..64));
        let (middle, end) = (numbers.wrapping_add(5), numbers.wrapping_add(64));
        let around = program.kernel("around").unwrap();
        assert_eq!([around.set_pointer(0, middle), around.set_pointer(1, end)], [0; 2]);
        queue.launch(&around, &[1], &[]);
        assert_eq!(queue.load(numbers, 7), Ok(vec![0, 1, 2, 3, 4, 4 + 6 + 63, 6]));

        let over = context.try_buffer(CL_MEM_USE_HOST_PTR, 256, other.cast()).unwrap();
        let (part, ordinary) = (over.part(0, 128, 64).unwrap(), context.zeros(4));
        let ask = |buffer: &Buffer, query| number(query!(clGetMemObjectInfo(buffer.0, query)));
        assert_eq!([&over, &part, &ordinary].map(|it| ask(it, CL_MEM_USES_SVM_POINTER)), [1, 1, 0]);
        assert_eq!([&over, &part].map(|it| ask(it, CL_MEM_OFFSET)), [0, 128]);
        let (addresses, out) =
            (program.kernel("addresses").unwrap(), context.shared::<usize>(0, 3));
        let seen_with = |second: &Buffer| {
            assert_eq!(
                [
                    addresses.set_pointer(0, middle),
                    addresses.set(1, second.0),
                    addresses.set_pointer(2, out)
                ],
                [0; 3]
            );
            queue.launch(&addresses, &[1], &[]);
            queue.load(out, 3).unwrap()
        };
        assert_eq!(
            seen_with(&part),
            [middle.addr(), other.addr() + 128, usize::from(middle < other)]
        );
        if kind == "board" {
            assert_eq!(seen_with(&ordinary), [middle.addr(), 2 << 48, 1]);
            let add = context.kernel("pocl.add.i32", &[&part]);
            assert_eq!(
                [add.set_pointer(1, numbers.wrapping_add(32)), add.set_pointer(2, numbers)],
                [0; 2]
            );
            queue.write(&part, &[1, 0, 0, 0]).unwrap();
            queue.launch(&add, &[2], &[]);
            assert_eq!(queue.load(numbers, 3), Ok(vec![33, 33, 2]));
            assert_eq!(add.set_pointer(1, middle), 0);
            assert_eq!(
                queue.try_launch(&add, [&[], &[2], &[]], &[]).err(),
                Some(CL_INVALID_KERNEL_ARGS)
            );
        }
    });
    for (board, kind) in [("virtual", "board"), ("virtual,synthesis=off", "board"), (POCL, "")] {
        lab.boards(board).run(kind);
    }
}

#[test]
fn a_program_from_a_binary_follows_pointers_too() {
    let lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let program = context.load(&context.compiled(SOURCE).binaries()).unwrap();
        assert_eq!(program.build(c""), 0);
        assert_eq!(number(query!(clGetProgramInfo(program.0, CL_PROGRAM_NUM_KERNELS))), 6);
        Tree::new(&context, &queue, 15).search(&context, &program, &queue);
    });
    lab.run_quietly("");
}

#[test]
fn a_wild_pointer_reaches_only_what_its_launch_was_given() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let program = context.compiled(SOURCE);
        let flags = [0, 0, 0, CL_MEM_READ_ONLY, 0];
        let [first, between, freed, constant, last] =
            flags.map(|flags| context.shared::<i32>(flags, 25));
        let (place, seen) = (context.shared::<*mut i32>(0, 1), context.shared::<i32>(0, 1));
        let (poke, mut on_stack) = (program.kernel("poke").unwrap(), 5);
        assert_eq!(
            [
                poke.set_pointer(0, place),
                poke.set_pointer(1, seen),
                poke.list(&[first, freed, constant, last])
            ],
            [0; 3]
        );
        context.free(freed);
        for allocation in [between, constant] {
            queue.store(allocation, &[5; 25]);
        }
        let launch = |pointer: *mut i32, writes: i32| {
            for allocation in [first, last] {
                queue.store(allocation, &[5; 25]);
            }
            queue.store(place, &[pointer]);
            queue.store(seen, &[1]);
            assert_eq!(poke.set(2, writes), 0);
            queue.launch(&poke, &[1], &[]).wait()
        };
        let misaligned = first.wrapping_byte_add(2);
        let wild = [
            between,
            freed,
            first.wrapping_add(25),
            last.wrapping_sub(1),
            misaligned,
            &raw mut on_stack,
            null_mut(),
        ];
        for pointer in wild {
            assert_eq!((launch(pointer, 0), queue.load(seen, 1)), (Ok(()), Ok(vec![0])));
        }
        assert_mentions(
            &told(),
            &[&format!("poke read the address {between:p} in shared virtual memory")],
        );
        assert_eq!((launch(constant, 0), queue.load(seen, 1)), (Ok(()), Ok(vec![5])));
        for pointer in wild.into_iter().chain([constant]) {
            assert!(launch(pointer, 1).is_err());
            assert_mentions(&told(), &[&format!("wrote to the address {pointer:p} ")]);
            // All that the launch could have written is lost, and nothing else.
            assert_eq!(
                [first, last].map(|it| queue.load(it, 1).err()),
                [Some(CL_OUT_OF_RESOURCES); 2]
            );
            assert_eq!([between, constant].map(|it| queue.load(it, 25).unwrap()), [[5; 25]; 2]);
        }
        assert_eq!((launch(last.wrapping_add(24), 1), on_stack), (Ok(()), 5));
        assert_eq!(queue.load(last.wrapping_add(23), 2), Ok(vec![5, 7]));

        // A new allocation in the place of a lost one is not lost.
        assert!(launch(null_mut(), 1).is_err());
        context.free(first);
        let new = [(); 2].map(|()| context.shared::<i32>(0, 25));
        assert!(new.contains(&first));
        assert_eq!(new.map(|it| queue.load(it, 25).unwrap()), [[0; 25]; 2]);
    });
    for board in ["virtual", "virtual,synthesis=off", "virtual,protect=checkpoint"] {
        lab.boards(board).run("");
    }
}

#[test]
fn a_launch_leaves_the_allocations_between_its_own_alone() {
    const INTERLEAVES: &str = "
        typedef struct { global int *to; } Link;
        kernel void slow(global Link *both) { both[get_global_id(0) % 2].to[get_global_id(0) / 2] = 1; }";
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let [first, between, last] = [(); 3].map(|()| context.shared::<i32>(0, 500));
        let (both, other_queue) = (context.shared::<*mut i32>(0, 2), context.queue(0, 0));
        queue.store(both, &[first, last]);
        let slow = context.compiled(INTERLEAVES).kernel("slow").unwrap();
        assert_eq!([slow.set_pointer(0, both), slow.list(&[first, last])], [0; 2]);
        let launch = queue.launch(&slow, &[1000], &[]);
        // Each write adds to the ones before it, so none can hide that an earlier one was undone.
        let mut written = 0;
        while written < 500 && (launch.status() > CL_COMPLETE || written == 0) {
            let (at, nine) = (between.wrapping_add(written).cast(), from_ref(&9_i32).cast());
            enqueue!(&[], clEnqueueSVMMemcpy(other_queue.0, CL_TRUE, at, nine, 4)).unwrap();
            written += 1;
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        assert_eq!(queue.finish(), 0);
        assert_eq!(queue.load(between, written), Ok(vec![9; written]));
        assert_eq!([first, last].map(|it| queue.load(it, 500).unwrap()), [[1; 500]; 2]);
    });
    lab.boards("virtual,protect=checkpoint,kernel-rate=5000").run_quietly("");
}

#[test]
fn pointers_survive_loads_eviction_growth_and_the_loss_of_a_board() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (program, tree) = (context.compiled(SOURCE), Tree::new(&context, &queue, 255));
        for round in 0..3 {
            tree.search(&context, &program, &queue);
            assert_eq!(context.check_doubling(&queue), Ok(()));
            let large = [(); 5].map(|()| context.zeros(4 << 20));
            for buffer in &large {
                queue.launch(&context.kernel("pocl.add.i8", &[buffer; 3]), &[1], &[]);
            }
            assert_eq!(queue.finish(), 0);
            context.shared::<u8>(0, 400_000 << round);
        }
        tree.check(&queue);
    });
    for options in ["wipe=false", "wipe=true"] {
        lab.boards("virtual,memory=16MiB,fallback=never").with(options).run_quietly("");
        assert!(names(&lab.traced("transfer")).contains(&"save"));
    }
    for protect in ["retry", "checkpoint"] {
        lab.boards("virtual,memory=16MiB,fault=vanish,fault-after=100")
            .with(&format!("protect={protect}"))
            .run("");
        assert!(names(&lab.traced("incident")).contains(&"loss"));
    }
}

#[test]
fn what_only_a_vanished_board_had_is_lost_until_it_is_written_again() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let plain = context.compiled(SOURCE).kernel("plain").unwrap();
        let [computed, untouched, running] = [(); 3].map(|()| context.shared::<i32>(0, 100));
        queue.store(untouched, &[3; 100]);
        for target in [computed, running] {
            assert_eq!(plain.set_pointer(0, target), 0);
            assert_eq!(queue.launch(&plain, &[100], &[]).wait(), Ok(()));
        }
        assert_eq!(queue.load(computed, 100), Err(CL_OUT_OF_RESOURCES));
        assert_eq!(
            [untouched, running].map(|it| queue.load(it, 100).unwrap()),
            [[3; 100], [1; 100]]
        );
        queue.store(computed, &[4; 100]);
        assert_eq!(plain.set_pointer(0, computed), 0);
        queue.launch(&plain, &[100], &[]);
        assert_eq!(queue.load(computed, 100), Ok(vec![5; 100]));
    });
    assert_mentions(
        &lab.boards("virtual,fault=vanish,fault-after=150").run(""),
        &["lost in an earlier failure"],
    );
}

#[test]
fn a_free_waits_for_its_turn_and_may_be_left_to_a_callback() {
    static FREED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    extern "C" fn note(
        _: cl_command_queue,
        count: u32,
        list: *const *const c_void,
        context: *mut c_void,
    ) {
        for &address in cl!(std::slice::from_raw_parts(list, count as usize)) {
            cl!(clSVMFree(context, address.cast_mut()));
            FREED.lock().unwrap().push(address.addr());
        }
    }
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let plain = context.compiled(SOURCE).kernel("plain").unwrap();
        let (all, gate) =
            ([(); 3].map(|()| context.shared::<c_void>(0, 8).cast_const()), context.user_event());
        enqueue!(&[&gate], clEnqueueSVMFree(queue.0, 2, all.as_ptr(), Some(note), context.0))
            .unwrap();
        let last = enqueue!(&[], clEnqueueSVMFree(queue.0, 1, all[2..].as_ptr(), None, null_mut()))
            .unwrap();
        assert_eq!(all.map(|it| plain.set_pointer(0, it)), [0; 3]);
        gate.set(CL_COMPLETE);
        assert_eq!(last.wait(), Ok(()));
        assert_eq!(*FREED.lock().unwrap(), [all[0].addr(), all[1].addr()]);
        assert_eq!(all.map(|it| plain.set_pointer(0, it)), [CL_INVALID_ARG_VALUE; 3]);
        assert_eq!(
            queue.try_launch(&plain, [&[], &[1], &[]], &[]).err(),
            Some(CL_INVALID_KERNEL_ARGS)
        );
    });
    for board in ["virtual", POCL] {
        lab.boards(board).run("");
    }
}

#[test]
fn bad_calls_are_refused_with_their_cause() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let capabilities = query!(clGetDeviceInfo(devices()[0], CL_DEVICE_SVM_CAPABILITIES));
        assert_eq!(number(capabilities), CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
        let allocate = |flags, size, alignment| cl!(clSVMAlloc(context.0, flags, size, alignment));
        let whole = allocate(0, 1 << 20, 0);
        assert!(!whole.is_null());
        for (flags, size, alignment, cause) in [
            (CL_MEM_SVM_FINE_GRAIN_BUFFER, 4, 0, "coarse-grained"),
            (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, 4, 0, "one flag"),
            (0, 0, 0, "not 0"),
            (0, (1 << 20) + 1, 0, "1 to 1048576 bytes"),
            (0, 4, 24, "power of two"),
            (0, 4, 0, "no room for 4 more bytes"),
        ] {
            assert!(allocate(flags, size, alignment).is_null());
            assert_mentions(TOLD.lock().unwrap().last().unwrap(), &[cause]);
        }
        context.free(whole);
        let (start, mut host) = (allocate(0, 256, 4096), [0_u8; 16]);
        assert!(!start.is_null() && start.addr().is_multiple_of(4096));
        let (at, host) =
            (|offset| start.wrapping_byte_add(offset), host.as_mut_ptr().cast::<c_void>());
        context.free(at(4));
        assert_mentions(&told(), &["is not the start"]);

        let q = queue.0;
        let refusals = [
            (enqueue!(&[], clEnqueueSVMMemcpy(q, 1, at(8), start, 9)), CL_MEM_COPY_OVERLAP),
            (
                enqueue!(&[], clEnqueueSVMMemcpy(q, 1, host.wrapping_byte_add(4), host, 5)),
                CL_MEM_COPY_OVERLAP,
            ),
            (enqueue!(&[], clEnqueueSVMMemcpy(q, 1, at(250), host, 7)), CL_INVALID_VALUE),
            (enqueue!(&[], clEnqueueSVMMemcpy(q, 1, null_mut(), start, 1)), CL_INVALID_VALUE),
            (enqueue!(&[], clEnqueueSVMMemFill(q, at(2), host, 4, 4)), CL_INVALID_VALUE),
            (enqueue!(&[], clEnqueueSVMMemFill(q, start, host, 3, 3)), CL_INVALID_VALUE),
            (enqueue!(&[], clEnqueueSVMMemFill(q, host, host, 1, 1)), CL_INVALID_VALUE),
            (enqueue!(&[], clEnqueueSVMMap(q, 1, CL_MAP_READ, start, 0)), CL_INVALID_VALUE),
            (enqueue!(&[], clEnqueueSVMMap(q, 1, CL_MAP_READ, at(1), 256)), CL_INVALID_VALUE),
            (enqueue!(&[], clEnqueueSVMUnmap(q, start)), CL_INVALID_VALUE),
            (enqueue!(&[], clEnqueueSVMMigrateMem(q, 0, null(), null(), 0)), CL_INVALID_VALUE),
            (
                enqueue!(&[], clEnqueueSVMMigrateMem(q, 1, &start.cast_const(), &257, 0)),
                CL_INVALID_VALUE,
            ),
            (
                enqueue!(&[], clEnqueueSVMFree(q, 1, &host.cast_const(), None, null_mut())),
                CL_INVALID_VALUE,
            ),
        ];
        for (index, (outcome, code)) in refusals.into_iter().enumerate() {
            assert_eq!(outcome.err(), Some(code), "call {index}");
        }
        let over =
            |offset, size| context.try_buffer(CL_MEM_USE_HOST_PTR, size, at(offset).cast()).err();
        assert_eq!(
            [over(4, 4), over(128, 129), over(128, 128)],
            [Some(CL_INVALID_HOST_PTR), Some(CL_INVALID_BUFFER_SIZE), None]
        );

        let poke = context.compiled(SOURCE).kernel("poke").unwrap();
        assert_eq!(
            [poke.set_pointer(0, host), poke.set_pointer(2, start), poke.set_pointer(3, start)],
            [CL_INVALID_ARG_VALUE, CL_INVALID_ARG_VALUE, CL_INVALID_ARG_INDEX]
        );
        assert_eq!(
            [
                poke.set_pointer(0, null::<u8>()),
                poke.list(&[null_mut(), start]),
                poke.list(&[host])
            ],
            [0, 0, CL_INVALID_VALUE]
        );
        let system = |value: u32| {
            cl!(clSetKernelExecInfo(
                poke.0,
                CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM,
                4,
                from_ref(&value).cast()
            ))
        };
        assert_eq!([system(0), system(1)], [0, CL_INVALID_OPERATION]);
    });
    lab.boards("virtual,memory=4MiB").run("");
}

#[test]
fn a_device_without_shared_memory_says_so() {
    let mut lab = Lab::with_program(|others| {
        let (context, queue) = Context::with_queue();
        assert_eq!(number(query!(clGetDeviceInfo(devices()[0], CL_DEVICE_SVM_CAPABILITIES))), 0);
        let start = cl!(clSVMAlloc(context.0, 0, 4, 0)).cast::<i32>();
        assert_eq!(start.is_null(), others.is_empty());
        assert_eq!(queue.load(start, 1), Err(CL_INVALID_OPERATION));
        if !others.is_empty() {
            let plain = context.compiled(SOURCE).kernel("plain").unwrap();
            assert_eq!(plain.set_pointer(0, start), 0);
            assert_eq!(
                queue.try_launch(&plain, [&[], &[1], &[]], &[]).err(),
                Some(CL_INVALID_OPERATION)
            );
            // A buffer over shared memory is an ordinary one there.
            let over = context.try_buffer(CL_MEM_USE_HOST_PTR, 4, start.cast()).unwrap();
            assert_eq!(plain.set(0, over.0), 0);
            assert_eq!(queue.launch(&plain, &[1], &[]).wait(), Ok(()));
            assert_eq!(context.queue(1, 0).load(start, 1), Ok(vec![1]));
        }
    });
    lab.boards(COMPANIONS[1]).run("");
    lab.boards(&format!("{} virtual", COMPANIONS[1])).run("a board");
    let _daemon = Daemon::start(lab.boards("virtual"), "");
    lab.run("");
}
