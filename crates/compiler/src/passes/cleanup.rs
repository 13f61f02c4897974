//! Removes what a kernel does not need: blocks, block parameters, instructions and objects.

use super::edit::{Substitution, renumber};
use crate::analysis::reverse_post_order;
use crate::ir::{Function, Kernel, Object, Op, Value};

/// Removes unreachable blocks and dead values, and numbers the rest in reverse post-order.
pub fn remove_dead_code(function: &mut Function) {
    let order = reverse_post_order(function);
    renumber(function, &order);
    replace_trivial_parameters(function);
    let live = live_values(function);
    for block in function.block_ids() {
        let mut terminator = std::mem::take(&mut function[block].terminator);
        for edge in terminator.edges_mut() {
            let mut parameters = function[edge.target].parameters.iter();
            edge.arguments
                .retain(|_| parameters.next().is_some_and(|parameter| live[parameter.index()]));
        }
        function[block].terminator = terminator;
    }
    for block in &mut function.blocks {
        block.parameters.retain(|value| live[value.index()]);
        block.instructions.retain(|value| live[value.index()]);
    }
    let order: Vec<_> = function.block_ids().collect();
    renumber(function, &order);
}

/// For each block parameter, the values that the edges pass for it.
pub fn incoming_arguments(function: &Function) -> Vec<Vec<Value>> {
    let mut incoming = vec![Vec::new(); function.values.len()];
    for edge in function.blocks.iter().flat_map(|block| block.terminator.edges()) {
        for (parameter, &argument) in function[edge.target].parameters.iter().zip(&edge.arguments) {
            incoming[parameter.index()].push(argument);
        }
    }
    incoming
}

/// Replaces each parameter that can only ever have one value.
fn replace_trivial_parameters(function: &mut Function) {
    let incoming = incoming_arguments(function);
    let mut remaining: Vec<Value> =
        function.blocks.iter().flat_map(|block| block.parameters.clone()).collect();
    let mut substitution = Substitution::default();
    loop {
        let before = remaining.len();
        remaining.retain(|&parameter| {
            let arguments =
                incoming[parameter.index()].iter().map(|&argument| substitution.resolve(argument));
            let mut others = arguments.filter(|&argument| argument != parameter);
            let Some(first) = others.next() else { return true };
            if others.any(|other| other != first) {
                return true;
            }
            substitution.insert(parameter, first);
            false
        });
        if remaining.len() == before {
            return substitution.apply(function);
        }
    }
}

fn live_values(function: &Function) -> Vec<bool> {
    let incoming = incoming_arguments(function);
    let mut live = vec![false; function.values.len()];
    let mut pending: Vec<Value> =
        function.value_ids().filter(|&value| function[value].op.has_side_effects()).collect();
    pending.extend(function.blocks.iter().filter_map(|block| block.terminator.condition()));
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut live[value.index()], true) {
            pending.extend(function[value].op.operands());
            pending.extend(&incoming[value.index()]);
        }
    }
    live
}

/// Removes the objects that neither an instruction nor a parameter needs. The first `fixed` keep their numbers.
pub fn remove_unused_objects(kernel: &mut Kernel, fixed: usize) {
    let mut used = vec![false; kernel.objects.len()];
    for object in kernel.function.values.iter().filter_map(|instruction| instruction.op.object()) {
        used[object.index()] = true;
    }
    let mut numbers = Vec::new();
    for (index, object) in std::mem::take(&mut kernel.objects).into_iter().enumerate() {
        numbers.push(Object::new(kernel.objects.len()));
        if index < fixed || used[index] || object.kind.parameter().is_some() {
            kernel.objects.push(object);
        }
    }
    for instruction in &mut kernel.function.values {
        if let Op::Address(object) = &mut instruction.op {
            *object = numbers[object.index()];
        } else if let Some(access) = instruction.op.access_mut() {
            access.object = numbers[access.object.index()];
        }
    }
}
