//! Translates a function's control flow, and inlines the functions that it calls.

use super::emitter::{Emitter, Operand, Pointer, short_name};
use super::error::{Error, Result};
use super::globals::{Globals, evaluate};
use super::instruction::{Id, Instruction, literal};
use super::linker::{Linker, Symbol};
use super::memory::copy_value;
use super::module::{Function, Module, undefined};
use super::operation::{Operation, has_result};
use super::types::Layout;
use crate::ir::{Block, CompareOp, Edge, Location, Terminator, Type, Value};
use crate::limits::MAX_NESTING;
use rustc_hash::FxHashMap;
use spirv::{FunctionParameterAttribute, Op};

/// One inlined call of a function.
struct Frame<'m> {
    symbol: Symbol,
    module: &'m Module<'m>,
    function: &'m Function<'m>,
    values: FxHashMap<Id, Operand>,
    /// The blocks that some translated edge leads to.
    blocks: FxHashMap<Id, Block>,
    /// Those of `blocks` that are not translated yet. Whichever is taken next, its dominators have been.
    pending: Vec<Id>,
    /// The block after the call, whose parameters are the result.
    exit: Block,
}

pub struct Translator<'m> {
    linker: &'m Linker<'m>,
    pub emitter: &'m mut Emitter,
    globals: Globals<'m>,
    call_stack: Vec<Symbol>,
    files: FxHashMap<&'m str, u32>,
}

impl<'m> Translator<'m> {
    pub fn new(linker: &'m Linker<'m>, emitter: &'m mut Emitter) -> Result<Translator<'m>> {
        let globals = Globals::new(linker, emitter)?;
        Ok(Translator {
            linker,
            emitter,
            globals,
            call_stack: Vec::new(),
            files: FxHashMap::default(),
        })
    }

    /// Inlines a function at the builder's position, and gives the scalars of its result.
    pub fn call(&mut self, mut symbol: Symbol, arguments: &[Operand]) -> Result<Vec<Value>> {
        let find = |symbol: Symbol| {
            self.linker.modules[symbol.module]
                .functions
                .get(&symbol.id)
                .ok_or_else(|| undefined(symbol.id))
        };
        if find(symbol)?.entry.is_none() {
            symbol = self.linker.resolve(symbol)?;
        }
        let (module, function) = (&self.linker.modules[symbol.module], find(symbol)?);
        let name = short_name(module.name(symbol.id)).escape_debug();
        if self.call_stack.contains(&symbol) {
            return Err(Error::new(format!(
                "`{name}` is called recursively, which OpenCL does not allow"
            )));
        } else if self.call_stack.len() > MAX_NESTING {
            return Err(Error::new(format!("calls are nested more than {MAX_NESTING} deep")));
        }
        let mismatch = || Error::new(format!("the call of `{name}` does not match its definition"));
        if arguments.len() != function.parameters.len() {
            return Err(mismatch());
        }

        let (exit, results) =
            self.emitter.builder.add_block(&part_types(module.layout(function.result_type)?)?);
        let mut frame = Frame {
            symbol,
            module,
            function,
            values: FxHashMap::default(),
            blocks: FxHashMap::default(),
            pending: Vec::new(),
            exit,
        };
        for (&(ty, id), argument) in function.parameters.iter().zip(arguments) {
            let layout = module.layout(ty)?;
            let mut value =
                self.emitter.operand(layout, argument.parts.to_vec()).map_err(|_| mismatch())?;
            // The kernel itself gets its arguments as fresh copies already.
            if module.has_attribute(id, FunctionParameterAttribute::ByVal)
                && !self.call_stack.is_empty()
            {
                let pointee = module.pointee(layout)?;
                let copy = self.emitter.private_variable(module.name(id), pointee.size);
                let original = Pointer { alignment: pointee.alignment, ..value.pointer()? };
                copy_value(self.emitter, copy, original, pointee)?;
                value = self.emitter.operand(layout, vec![copy.address])?;
            }
            frame.values.insert(id, value);
        }

        self.call_stack.push(symbol);
        let location = self.emitter.builder.location;
        let entry =
            self.edge(&mut frame, 0, function.entry.ok_or_else(|| undefined(symbol.id))?)?;
        self.emitter.builder.terminate(Terminator::Jump(entry));
        while let Some(label) = frame.pending.pop() {
            self.block(&mut frame, label)?;
        }
        self.call_stack.pop();
        self.emitter.builder.location = location;
        self.emitter.builder.switch_to(exit);
        Ok(results)
    }

    fn value(&mut self, frame: &Frame, id: Id) -> Result<Operand> {
        match frame.values.get(&id) {
            Some(value) => Ok(value.clone()),
            None => self.globals.get(self.emitter, Symbol { id, ..frame.symbol }),
        }
    }

    /// An edge from block `from`, with the values that the target's `OpPhi` instructions take from there.
    fn edge(&mut self, frame: &mut Frame<'m>, from: Id, to: Id) -> Result<Edge> {
        let instructions = frame.function.blocks.get(&to).ok_or_else(|| undefined(to))?;
        let start = instructions.iter().take_while(|instruction| {
            instruction.op == Op::Phi || is_annotation(frame.module, instruction)
        });
        let mut phis: Vec<&Instruction> = Vec::new();
        for instruction in start {
            self.emitter.charge(instruction.words.len() / 16)?;
            phis.extend((instruction.op == Op::Phi).then_some(instruction));
        }
        let mut arguments = Vec::new();
        for phi in &phis {
            let source = phi.rest(2)?.as_chunks().0.iter().find(|&&[_, block]| block == from);
            let &[id, _] =
                source.ok_or_else(|| Error::invalid("an OpPhi lacks a value for a predecessor"))?;
            let value = self.value(frame, id)?;
            self.emitter.charge(value.parts.len())?;
            arguments.extend(value.parts.iter());
        }
        if let Some(&target) = frame.blocks.get(&to) {
            return Ok(Edge { target, arguments });
        }
        let (target, _) = self.emitter.builder.add_block(&[]);
        for phi in phis {
            let layout = frame.module.layout(phi.word(0)?)?;
            let function = &mut self.emitter.builder.kernel.function;
            let parameters = part_types(layout)?
                .into_iter()
                .map(|ty| function.add_parameter(target, ty))
                .collect();
            frame.values.insert(phi.word(1)?, self.emitter.operand(layout, parameters)?);
        }
        frame.blocks.insert(to, target);
        frame.pending.push(to);
        Ok(Edge { target, arguments })
    }

    fn block(&mut self, frame: &mut Frame<'m>, label: Id) -> Result {
        self.emitter.builder.switch_to(frame.blocks[&label]);
        for &instruction in &frame.function.blocks[&label] {
            self.emitter.charge(0)?;
            let terminator = match instruction.op {
                Op::Branch => Terminator::Jump(self.edge(frame, label, instruction.word(0)?)?),
                Op::BranchConditional => Terminator::Branch {
                    condition: self.value(frame, instruction.word(0)?)?.scalar()?,
                    edges: [
                        self.edge(frame, label, instruction.word(1)?)?,
                        self.edge(frame, label, instruction.word(2)?)?,
                    ],
                },
                Op::Switch => self.switch(frame, label, instruction)?,
                Op::Return => Terminator::Jump(Edge::to(frame.exit)),
                Op::ReturnValue => {
                    let arguments = self.value(frame, instruction.word(0)?)?.parts.to_vec();
                    self.emitter.charge(arguments.len())?;
                    Terminator::Jump(Edge { target: frame.exit, arguments })
                }
                Op::Unreachable => Terminator::Return,
                _ => {
                    self.instruction(frame, instruction)?;
                    continue;
                }
            };
            self.emitter.builder.terminate(terminator);
            return Ok(());
        }
        Err(Error::invalid("a block has no terminator"))
    }

    /// Tests the cases one after another, and gives the jump to the default.
    fn switch(
        &mut self,
        frame: &mut Frame<'m>,
        label: Id,
        instruction: Instruction,
    ) -> Result<Terminator> {
        let selector = self.value(frame, instruction.word(0)?)?.scalar()?;
        let width = if self.emitter.builder.ty(selector) == Type::I64 { 2 } else { 1 };
        for case in instruction.rest(2)?.chunks_exact(width + 1) {
            let taken = self.edge(frame, label, case[width])?;
            self.emitter.charge(0)?;
            let builder = &mut self.emitter.builder;
            let condition =
                builder.compare_constant(CompareOp::Eq, selector, literal(&case[..width]));
            let (next, _) = builder.add_block(&[]);
            builder.terminate(Terminator::Branch { condition, edges: [taken, Edge::to(next)] });
            builder.switch_to(next);
        }
        Ok(Terminator::Jump(self.edge(frame, label, instruction.word(1)?)?))
    }

    fn instruction(&mut self, frame: &mut Frame<'m>, instruction: Instruction<'m>) -> Result {
        let module = frame.module;
        let result = match instruction.op {
            Op::Line => {
                let name = module.strings.get(&instruction.word(0)?).map_or("", String::as_str);
                self.emitter.charge(name.len() / 64)?;
                let files = &mut self.emitter.builder.kernel.files;
                let file = *self.files.entry(name).or_insert_with(|| {
                    files.push(name.trim_start_matches("./").to_owned());
                    files.len() as u32 - 1
                });
                if instruction.word(1)? != 0 {
                    self.emitter.builder.location = Location { file, line: instruction.word(1)? };
                }
                return Ok(());
            }
            Op::Phi => return Ok(()),
            _ if is_annotation(module, &instruction) => return Ok(()),
            Op::Variable => {
                let layout = module.layout(instruction.word(0)?)?;
                let variable = self.emitter.private_variable(
                    module.name(instruction.word(1)?),
                    module.pointee(layout)?.size,
                );
                if let Some(&initial) = instruction.words.get(3) {
                    let initial = self.value(frame, initial)?;
                    self.emitter.store(variable, &initial.layout.flatten()?, &initial.parts);
                }
                Some(self.emitter.operand(layout, vec![variable.address])?)
            }
            Op::FunctionCall => {
                let arguments: Vec<Operand> = instruction
                    .rest(3)?
                    .iter()
                    .map(|&id| self.value(frame, id))
                    .collect::<Result<_>>()?;
                let parts =
                    self.call(Symbol { id: instruction.word(2)?, ..frame.symbol }, &arguments)?;
                Some(self.emitter.operand(module.layout(instruction.word(0)?)?, parts)?)
            }
            Op::ExtInst if instruction_set(module, &instruction) != "OpenCL.std" => {
                let set = short_name(instruction_set(module, &instruction));
                return Err(Error::unsupported(format_args!("the instruction set {set:?}")));
            }
            op => {
                let result = if has_result(op) {
                    Some((instruction.word(0)?, instruction.word(1)?))
                } else {
                    None
                };
                let words = instruction.rest(if result.is_some() { 2 } else { 0 })?;
                let (mut operation, ids) = Operation::new(module, op, result, words)?;
                for &id in ids {
                    operation.operands.push(self.value(frame, id)?);
                }
                evaluate(self.emitter, &operation)?
            }
        };
        if let Some(result) = result {
            frame.values.insert(instruction.word(1)?, result);
        }
        Ok(())
    }
}

fn part_types(layout: &Layout) -> Result<Vec<Type>> {
    Ok(layout.flatten()?.iter().map(|part| part.ty).collect())
}

fn instruction_set<'m>(module: &'m Module, instruction: &Instruction) -> &'m str {
    instruction.words.get(2).and_then(|set| module.strings.get(set)).map_or("", String::as_str)
}

/// Whether an instruction is only a hint or information for a debugger.
fn is_annotation(module: &Module, instruction: &Instruction) -> bool {
    match instruction.op {
        Op::Nop | Op::Line | Op::NoLine | Op::LifetimeStart | Op::LifetimeStop => true,
        Op::LoopMerge | Op::SelectionMerge | Op::LoopControlINTEL | Op::AssumeTrueKHR => true,
        Op::ExtInst => {
            let set = instruction_set(module, instruction);
            set.starts_with("NonSemantic.")
                || ["OpenCL.DebugInfo.100", "DebugInfo", "SPIRV.debug"].contains(&set)
        }
        _ => false,
    }
}
