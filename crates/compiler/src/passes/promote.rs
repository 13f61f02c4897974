//! Turns private variables into SSA values, where each access to them has a constant offset.

use super::edit::{Substitution, keep, take_instructions, with_builder};
use crate::analysis::Dominators;
use crate::ir::{
    BinaryOp, Block, Builder, CastOp, Function, Instruction, Kernel, Object, ObjectKind, Op, Type,
    Value,
};
use std::collections::BTreeMap;

/// A part of an object that becomes one variable. An access covers one or more whole slots.
struct Slot {
    object: Object,
    offset: u64,
    ty: Type,
}

/// The slots, sorted by object and offset.
struct Slots(Vec<Slot>);

impl Slots {
    fn new(kernel: &Kernel) -> Slots {
        let function = &kernel.function;
        let mut promotable: Vec<bool> = kernel
            .objects
            .iter()
            .map(|object| matches!(object.kind, ObjectKind::Private { .. }))
            .collect();
        // The type of the narrowest access that starts at each place.
        let mut starts: BTreeMap<(Object, u64), Type> = BTreeMap::new();
        let mut accesses = Vec::new();
        for instruction in &function.values {
            let Some(object) = instruction.op.object().filter(|object| promotable[object.index()])
            else {
                continue;
            };
            let size = u64::from(instruction.ty.bytes());
            let access = instruction.op.access().filter(|access| access.condition.is_none());
            match access.and_then(|access| function.constant(access.offset)) {
                Some(offset)
                    if offset.is_multiple_of(size)
                        && offset.saturating_add(size)
                            <= kernel[object].kind.size().unwrap_or(0) =>
                {
                    let narrowest = starts.entry((object, offset)).or_insert(instruction.ty);
                    if instruction.ty.bits() < narrowest.bits() {
                        *narrowest = instruction.ty;
                    }
                    accesses.push((object, offset, size));
                }
                _ => promotable[object.index()] = false,
            }
        }
        accesses.retain(|(object, ..)| promotable[object.index()]);
        accesses.sort_unstable();
        accesses.dedup();

        // An access is halved until no narrower one lies inside it.
        let mut slots = BTreeMap::new();
        while let Some((object, offset, size)) = accesses.pop() {
            let mut inside = starts.range((object, offset)..(object, offset + size));
            if inside.any(|(_, ty)| u64::from(ty.bytes()) < size) {
                accesses
                    .extend([(object, offset, size / 2), (object, offset + size / 2, size / 2)]);
            } else {
                let exact = starts
                    .get(&(object, offset))
                    .copied()
                    .filter(|ty| u64::from(ty.bytes()) == size);
                slots.insert(
                    (object, offset),
                    exact.or(Type::integer(size as u32 * 8)).unwrap_or(Type::I8),
                );
            }
        }
        Slots(slots.into_iter().map(|((object, offset), ty)| Slot { object, offset, ty }).collect())
    }

    /// The indices of the slots that an instruction accesses, which are none unless its object is promoted.
    fn covered(&self, function: &Function, value: Value) -> std::ops::Range<usize> {
        let Some(access) = function[value].op.access() else { return 0..0 };
        let Some(offset) = function.constant(access.offset) else { return 0..0 };
        let position = |offset| {
            self.0.partition_point(|slot| (slot.object, slot.offset) < (access.object, offset))
        };
        position(offset)..position(offset.saturating_add(u64::from(function[value].ty.bytes())))
    }
}

/// Promotes what it can of a kernel without dead code, and says whether that was anything.
pub fn promote(kernel: &mut Kernel) -> bool {
    let slots = Slots::new(kernel);
    if slots.0.is_empty() {
        return false;
    }
    let dominators = Dominators::new(&kernel.function);
    let merged = merged_slots(&kernel.function, &dominators, &slots);
    with_builder(kernel, |builder| rename(builder, &dominators, &slots, &merged));
    true
}

/// For each block, the slots that need a parameter there: the iterated dominance frontier of their stores.
fn merged_slots(function: &Function, dominators: &Dominators, slots: &Slots) -> Vec<Vec<usize>> {
    let mut stores = vec![Vec::new(); slots.0.len()];
    let mut crosses_blocks = vec![false; slots.0.len()];
    for block in function.block_ids() {
        for &value in &function[block].instructions {
            for slot in slots.covered(function, value) {
                if stores[slot].last() == Some(&block) {
                    continue;
                } else if function[value].op.writes_memory() {
                    stores[slot].push(block);
                } else {
                    crosses_blocks[slot] = true;
                }
            }
        }
    }
    let frontiers = dominators.frontiers();
    let mut merged = vec![Vec::new(); function.blocks.len()];
    for (slot, mut pending) in
        stores.into_iter().enumerate().filter(|&(slot, _)| crosses_blocks[slot])
    {
        while let Some(block) = pending.pop() {
            for &merge in &frontiers[block.index()] {
                if merged[merge.index()].last() != Some(&slot) {
                    merged[merge.index()].push(slot);
                    pending.push(merge);
                }
            }
        }
    }
    merged
}

/// The values that the slots have had on the way down the dominator tree.
struct Definitions<'a> {
    slots: &'a [Slot],
    dominators: &'a Dominators,
    stacks: Vec<Vec<(Block, Value)>>,
}

impl Definitions<'_> {
    fn read(&mut self, builder: &mut Builder, slot: usize) -> Value {
        while let Some(&(block, value)) = self.stacks[slot].last() {
            if self.dominators.dominates(block, builder.current_block()) {
                return value;
            }
            self.stacks[slot].pop();
        }
        builder.constant(self.slots[slot].ty, 0)
    }

    fn load(&mut self, builder: &mut Builder, covered: std::ops::Range<usize>, ty: Type) -> Value {
        let mut whole = self.read(builder, covered.start);
        if covered.len() > 1 {
            whole = builder.constant(ty.as_integer(), 0);
            for slot in covered.clone() {
                let part = self.read(builder, slot);
                let part = builder.cast(CastOp::Bitcast, part, self.slots[slot].ty.as_integer());
                let part = builder.cast(CastOp::ZExt, part, ty.as_integer());
                let shift = 8 * (self.slots[slot].offset - self.slots[covered.start].offset);
                let part = builder.binary_constant(BinaryOp::Shl, part, shift);
                whole = builder.binary(BinaryOp::Or, whole, part);
            }
        }
        builder.cast(CastOp::Bitcast, whole, ty)
    }

    fn store(&mut self, builder: &mut Builder, covered: std::ops::Range<usize>, whole: Value) {
        for slot in covered.clone() {
            let mut part = whole;
            if covered.len() > 1 {
                let shift = 8 * (self.slots[slot].offset - self.slots[covered.start].offset);
                part = builder.cast(CastOp::Bitcast, part, builder.ty(whole).as_integer());
                part = builder.binary_constant(BinaryOp::LShr, part, shift);
                part = builder.cast(CastOp::Trunc, part, self.slots[slot].ty.as_integer());
            }
            let part = builder.cast(CastOp::Bitcast, part, self.slots[slot].ty);
            self.stacks[slot].push((builder.current_block(), part));
        }
    }
}

fn rename(builder: &mut Builder, dominators: &Dominators, slots: &Slots, merged: &[Vec<usize>]) {
    let mut definitions =
        Definitions { slots: &slots.0, dominators, stacks: vec![Vec::new(); slots.0.len()] };
    let mut substitution = Substitution::default();
    for &block in dominators.tree_order() {
        for &slot in &merged[block.index()] {
            let parameter = builder.kernel.function.add_parameter(block, slots.0[slot].ty);
            definitions.stacks[slot].push((block, parameter));
        }
        for value in take_instructions(builder, block) {
            let covered = slots.covered(&builder.kernel.function, value);
            let Instruction { op, ty, location } = builder.kernel.function[value];
            builder.location = location;
            if covered.is_empty() {
                keep(builder, value);
            } else if let Op::Store(_, stored) = op {
                definitions.store(builder, covered, stored);
            } else {
                substitution.insert(value, definitions.load(builder, covered, ty));
            }
        }
        let mut terminator = std::mem::take(&mut builder.kernel.function[block].terminator);
        for edge in terminator.edges_mut() {
            edge.arguments.extend(
                merged[edge.target.index()].iter().map(|&slot| definitions.read(builder, slot)),
            );
        }
        builder.kernel.function[block].terminator = terminator;
    }
    substitution.apply(&mut builder.kernel.function);
}
