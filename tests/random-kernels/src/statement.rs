//! Random statements, and the kernel around them.
//!
//! Three rules exclude races. A work-item writes only elements that it owns. It reads another
//! item's element only between two barriers. Each shared counter is changed by one commutative
//! atomic operation, whose result is not used.

use crate::expression::{Operand, Scope, convert};
use crate::types::{INT, Kind, Type, UINT};

/// The number of elements of `slots` that each work-item owns.
pub const SLOTS: usize = 4;
/// The operations on the 32-bit elements of `counters` and of `tallies`, by element.
const ATOMICS: [&str; 6] = ["add", "sub", "xor", "min", "max", "or"];
/// The size of `counters` in 64-bit elements. The last is for a 64-bit addition.
pub const COUNTERS: usize = ATOMICS.len() / 2 + 1;
const PRIVATE_ELEMENTS: usize = 5;
const MAX_NESTING: usize = 4;

/// Where a statement stands.
#[derive(Clone, Copy)]
struct Position {
    nesting: usize,
    /// Whether all work-items of a group get here together, so that a barrier is allowed. A
    /// divergent jump is allowed only if it skips no such place.
    is_convergent: bool,
    /// Whether `break` and `continue` may leave the innermost loop.
    can_break: bool,
    /// The number of a label after an enclosing statement, to which `goto` may jump.
    label: Option<usize>,
}

pub struct Program {
    scope: Scope,
    text: String,
    items: usize,
    group_items: usize,
    variables: Vec<Operand>,
    slot_type: Type,
    local_type: Type,
    private_type: Type,
    /// Whether an item's slots lie side by side, or are interleaved with those of other items.
    has_adjacent_slots: bool,
    has_barriers: bool,
    statements_left: usize,
    names: usize,
}

impl Program {
    pub fn new(mut scope: Scope, items: usize, group_items: usize) -> Self {
        Self {
            text: String::new(),
            items,
            group_items,
            variables: Vec::new(),
            slot_type: scope.any_type(),
            local_type: scope.any_type(),
            private_type: scope.any_type(),
            has_adjacent_slots: scope.rng.u8(..3) == 0,
            has_barriers: scope.rng.bool(),
            statements_left: 0,
            names: 0,
            scope,
        }
    }

    pub fn write(mut self, name: &str, statements: usize) -> String {
        self.prologue(name);
        self.statements_left = statements;
        let position = Position {
            nesting: 1,
            is_convergent: self.has_barriers,
            can_break: false,
            label: None,
        };
        while self.statements_left > 0 {
            self.statement(position);
        }
        self.epilogue();
        self.text
    }

    fn line(&mut self, nesting: usize, text: &str) {
        self.text += &format!("{}{text}\n", "  ".repeat(nesting));
    }

    fn prologue(&mut self, name: &str) {
        let Self { slot_type, local_type, private_type, group_items, .. } = *self;
        self.text += &format!(
            "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
kernel void {name}(global const uchar *in, global {slot_type} *slots, global uint *words,
                   global uint *counters, global ulong *out, uint n) {{
  int gid = ((get_global_id(2) - get_global_offset(2)) * get_global_size(1) + get_global_id(1)
             - get_global_offset(1)) * get_global_size(0) + get_global_id(0) - get_global_offset(0);
  int lid = (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0)
            + get_local_id(0);
"
        );
        if self.has_barriers {
            let count = ATOMICS.len();
            self.text += &format!(
                "  local {local_type} shared[{group_items}];
  local uint tallies[{count}];
  for (int i = lid; i < {count}; i += {group_items}) tallies[i] = n + i;
  barrier(CLK_LOCAL_MEM_FENCE);
"
            );
        }
        for number in 0..4 {
            let ty = self.scope.any_type();
            let is_uniform = self.scope.rng.u8(..3) == 0;
            let value = self.scope.input(ty, is_uniform);
            self.line(1, &format!("{ty} v{number} = {value};"));
            self.variables.push(Operand { text: format!("v{number}"), ty, is_uniform: false });
        }
        // Variables are listed twice so that most operands carry earlier results.
        self.scope.operands.extend([self.variables.clone(), self.variables.clone()].concat());
        let first = self.scope.expression(private_type, 0, false);
        let size = PRIVATE_ELEMENTS;
        self.line(1, &format!("{private_type} p[{size}] = {{{first}, 2}}, q[{size}] = {{3}};"));
    }

    /// Folds every variable into `out`.
    fn epilogue(&mut self) {
        let mut results = self.variables.clone();
        if self.has_barriers {
            self.line(1, "barrier(CLK_LOCAL_MEM_FENCE);");
            let text = format!("tallies[lid % {}]", ATOMICS.len());
            results.push(Operand { text, ty: UINT, is_uniform: false });
        }
        results.push(Operand { text: "p[1]".into(), ty: self.private_type, is_uniform: false });
        self.line(1, "ulong hash = 0;");
        for Operand { text, ty, .. } in results {
            let bits = match ty.kind {
                Kind::Float => format!("as_{}({text})", ty.wrapping()),
                _ => text,
            };
            self.line(1, &format!("hash = ((hash << 13) | (hash >> 51)) + (ulong){bits};"));
        }
        self.line(1, "out[gid] = hash;");
        self.line(0, "}");
    }

    fn statement(&mut self, position: Position) {
        self.statements_left = self.statements_left.saturating_sub(1);
        let can_nest = position.nesting < MAX_NESTING && self.statements_left > 0;
        match self.scope.rng.u8(..20) {
            0..3 if can_nest => self.branch(position),
            3..6 if can_nest => self.counted_loop(position),
            6 if can_nest => self.switch(position),
            7 if can_nest => self.labelled_block(position),
            8..11 if position.is_convergent => self.exchange(position.nesting),
            8..11 => self.jump(position),
            11 | 12 => self.atomic(position.nesting),
            13..17 => self.access(position.nesting),
            _ => self.assignment(position.nesting),
        }
    }

    fn body(&mut self, position: Position) {
        for _ in 0..self.scope.rng.u8(1..=3) {
            self.statement(Position { nesting: position.nesting + 1, ..position });
            if self.statements_left == 0 {
                break;
            }
        }
    }

    fn new_name(&mut self) -> usize {
        self.names += 1;
        self.names
    }

    /// Adds `value` to a variable, so that no earlier result is lost.
    fn accumulate(&mut self, nesting: usize, value: &str, from: Type) {
        let Operand { text, ty, .. } = self.scope.pick(&self.variables);
        let value = convert(value, from, ty);
        let wide = if ty.kind == Kind::Float { ty } else { ty.wrapping() };
        self.line(nesting, &format!("{text} = ({wide}){text} + ({wide}){value};"));
    }

    fn assignment(&mut self, nesting: usize) {
        let Operand { text, ty, .. } = self.scope.pick(&self.variables);
        let is_uniform = self.scope.rng.u8(..4) == 0;
        let value = self.scope.expression(ty, 2, is_uniform);
        if self.scope.rng.u8(..3) == 0 {
            self.line(nesting, &format!("{text} = {value};"));
        } else {
            self.accumulate(nesting, &value, ty);
        }
    }

    fn slot(&mut self, owner: &str) -> String {
        let is_uniform = self.scope.rng.u8(..3) > 0;
        let index = self.scope.index(SLOTS, is_uniform);
        if self.has_adjacent_slots {
            format!("slots[{owner} * {SLOTS} + {index}]")
        } else {
            format!("slots[{owner} + {index} * {}]", self.items)
        }
    }

    /// Reads or writes an element that the work-item owns.
    fn access(&mut self, nesting: usize) {
        let is_uniform = self.scope.rng.bool();
        let index = self.scope.index(PRIVATE_ELEMENTS, is_uniform);
        let (element, ty) = match self.scope.rng.u8(..8) {
            0..4 => (self.slot("gid"), self.slot_type),
            4..7 => (format!("p[{index}]"), self.private_type),
            _ => {
                let condition = self.scope.condition(0, false);
                (format!("({condition} ? p : q)[{index}]"), self.private_type)
            }
        };
        if self.scope.rng.bool() {
            let value = self.scope.value(ty);
            self.line(nesting, &format!("{element} = {value};"));
        } else {
            self.accumulate(nesting, &element, ty);
        }
    }

    fn atomic(&mut self, nesting: usize) {
        let value = self.scope.expression(UINT, 1, false);
        let element = self.scope.rng.usize(..ATOMICS.len());
        let operation = ATOMICS[element];
        match self.scope.rng.u8(..8) {
            // The item owns this word, so the old value is the same in any order.
            0 => {
                let operation = self.scope.pick(&["xchg", "and", operation]);
                self.accumulate(
                    nesting,
                    &format!("atomic_{operation}(words + gid, {value})"),
                    UINT,
                );
            }
            1 => {
                let expected = format!("words[gid] ^ {}", self.scope.index(2, false));
                let old = format!("atomic_cmpxchg(words + gid, {expected}, {value})");
                self.accumulate(nesting, &old, UINT);
            }
            2 => {
                let address = format!("(global ulong *)counters + {}", COUNTERS - 1);
                self.line(nesting, &format!("atom_add({address}, (ulong){value} << 9);"));
            }
            3..6 if self.has_barriers => {
                self.line(nesting, &format!("atomic_{operation}(tallies + {element}, {value});"));
            }
            _ => self.line(nesting, &format!("atomic_{operation}(counters + {element}, {value});")),
        }
    }

    /// Passes values between the work-items of a group, through local or global memory.
    fn exchange(&mut self, nesting: usize) {
        let count = self.group_items;
        if self.scope.rng.u8(..4) == 0 {
            // This is the `gid` of the group's first item in the same row.
            let element = self.slot("(gid - (int)get_local_id(0))");
            self.line(nesting, "barrier(CLK_GLOBAL_MEM_FENCE);");
            self.accumulate(nesting, &element, self.slot_type);
            self.line(nesting, "barrier(CLK_GLOBAL_MEM_FENCE);");
            return;
        }
        let value = self.scope.value(self.local_type);
        let index = match self.scope.rng.u8(..3) {
            0 => format!("{} - lid", count - 1),
            choice => self.scope.index(count, choice == 1),
        };
        self.line(nesting, &format!("shared[lid] = {value};"));
        self.line(nesting, "barrier(CLK_LOCAL_MEM_FENCE);");
        self.accumulate(nesting, &format!("shared[{index}]"), self.local_type);
        self.line(nesting, "barrier(CLK_LOCAL_MEM_FENCE);");
    }

    fn jump(&mut self, position: Position) {
        let mut jumps = Vec::new();
        if position.can_break {
            jumps.extend(["break", "break", "continue"].map(String::from));
        }
        if let Some(label) = position.label {
            jumps.extend(vec![format!("goto end{label}"); 2]);
        }
        if jumps.is_empty() || self.scope.rng.u8(..8) == 0 {
            if self.has_barriers {
                return self.assignment(position.nesting);
            }
            jumps.push("return".into());
        }
        let is_uniform = self.scope.rng.u8(..4) == 0;
        let condition = self.scope.condition(1, is_uniform);
        let jump = self.scope.pick(&jumps);
        self.line(position.nesting, &format!("if {condition} {jump};"));
    }

    fn branch(&mut self, position: Position) {
        let is_uniform = self.scope.rng.u8(..3) == 0;
        let inner = Position { is_convergent: position.is_convergent && is_uniform, ..position };
        let condition = self.scope.condition(1, is_uniform);
        self.line(position.nesting, &format!("if {condition} {{"));
        self.body(inner);
        if self.scope.rng.bool() {
            self.line(position.nesting, "} else {");
            self.body(inner);
        }
        self.line(position.nesting, "}");
    }

    fn switch(&mut self, position: Position) {
        let inner = Position { is_convergent: false, can_break: false, ..position };
        let is_uniform = self.scope.rng.u8(..3) == 0;
        let selector = self.scope.index(4, is_uniform);
        self.line(position.nesting, &format!("switch {selector} {{"));
        for case in ["case 0:", "case 2:", "default:"] {
            self.line(position.nesting, case);
            self.body(inner);
            if self.scope.rng.bool() {
                self.line(position.nesting + 1, "break;");
            }
        }
        self.line(position.nesting, "}");
    }

    fn counted_loop(&mut self, position: Position) {
        let name = format!("i{}", self.new_name());
        let is_uniform = self.scope.rng.bool();
        let count = self.scope.index(5, is_uniform);
        let header = if !is_uniform && self.scope.rng.bool() {
            let step = self.scope.rng.u8(9..40);
            format!("int {name} = lid; {name} < 20 + (int){count}; {name} += {step}")
        } else {
            format!("int {name} = 0, count = 1 + {count}; {name} < count; {name}++")
        };
        let is_convergent = position.is_convergent && is_uniform && self.scope.rng.bool();
        self.line(position.nesting, &format!("for ({header}) {{"));
        self.scope.counters.push(Operand { text: name, ty: INT, is_uniform });
        self.body(Position { is_convergent, can_break: !is_convergent, ..position });
        self.scope.counters.pop();
        self.line(position.nesting, "}");
    }

    /// A loop that `goto` can leave from any depth.
    fn labelled_block(&mut self, position: Position) {
        let label = self.new_name();
        self.counted_loop(Position { is_convergent: false, label: Some(label), ..position });
        self.assignment(position.nesting);
        self.line(position.nesting, &format!("end{label}:;"));
    }
}
