//! An index of what a SPIR-V module declares. The bodies of functions are only split into blocks here.

use super::error::{Error, Result};
use super::instruction::{Id, Instruction, literal, split};
use super::types::{Layout, Shape};
use crate::ir::{Space, Type};
use crate::options::CodeOptions;
use rustc_hash::FxHashMap;
use spirv::{AddressingModel, Decoration, ExecutionModel, Op, StorageClass};
use std::rc::Rc;

/// A constant or a variable outside any function.
pub struct Global<'m> {
    pub instruction: Instruction<'m>,
    /// The further members of a composite that is too long for one instruction.
    pub continued: Vec<Id>,
}

#[derive(Default)]
pub struct Function<'m> {
    pub result_type: Id,
    /// The type and the id of each parameter.
    pub parameters: Vec<(Id, Id)>,
    /// The first block, unless this is only a declaration.
    pub entry: Option<Id>,
    pub blocks: FxHashMap<Id, Vec<Instruction<'m>>>,
}

pub struct EntryPoint {
    pub name: String,
    pub function: Id,
}

#[derive(Default)]
pub struct Module<'m> {
    pub options: CodeOptions,
    pub entry_points: Vec<EntryPoint>,
    /// The `OpExecutionMode` instructions of each function.
    pub execution_modes: FxHashMap<Id, Vec<Instruction<'m>>>,
    pub functions: FxHashMap<Id, Function<'m>>,
    pub globals: FxHashMap<Id, Global<'m>>,
    /// The constant variables that have pointers in their initial value.
    pub pointer_tables: Vec<Id>,
    /// The contents of `OpString`, and the names of the extended instruction sets.
    pub strings: FxHashMap<Id, String>,
    /// The lists that the translator from LLVM makes of the arguments' types and qualifiers, by their prefix.
    pub argument_lists: FxHashMap<String, String>,
    names: FxHashMap<Id, String>,
    types: FxHashMap<Id, Rc<Layout>>,
    /// The operands of each decoration of each id. Only the first of each kind is kept.
    decorations: FxHashMap<Id, Vec<&'m [u32]>>,
    /// The bits that the user chose for specialization constants, by their `SpecId`.
    specializations: FxHashMap<u32, u64>,
}

impl<'m> Module<'m> {
    pub fn parse(
        words: &'m [u32],
        specializations: &[(u32, u64)],
        options: CodeOptions,
    ) -> Result<Module<'m>> {
        let mut module = Module {
            options,
            specializations: specializations.iter().copied().collect(),
            ..Module::default()
        };
        let mut instructions = split(words)?.into_iter();
        let mut has_memory_model = false;
        let mut last_global = 0;
        while let Some(instruction) = instructions.next() {
            match instruction.op {
                Op::MemoryModel if instruction.word(0)? == AddressingModel::Physical64 as u32 => {
                    has_memory_model = true
                }
                Op::MemoryModel => {
                    return Err(Error::unsupported("addressing models other than Physical64"));
                }
                Op::Function => {
                    module.functions.insert(
                        instruction.word(1)?,
                        parse_function(instruction, &mut instructions)?,
                    );
                }
                Op::ConstantCompositeContinuedINTEL | Op::SpecConstantCompositeContinuedINTEL => {
                    let global = module
                        .globals
                        .get_mut(&last_global)
                        .ok_or_else(|| undefined(last_global))?;
                    global.continued.extend(instruction.words);
                }
                op if is_constant(op) || op == Op::Variable => {
                    last_global = instruction.word(1)?;
                    module
                        .globals
                        .insert(last_global, Global { instruction, continued: Vec::new() });
                    if op == Op::Variable
                        && instruction.words.len() > 3
                        && module.pointee(module.layout(instruction.word(0)?)?)?.has_pointers
                    {
                        module.pointer_tables.push(last_global);
                    }
                }
                _ => module.declare(instruction)?,
            }
        }
        if !has_memory_model {
            return Err(Error::invalid("it has no OpMemoryModel"));
        }
        if let Some(missing) =
            module.entry_points.iter().find(|entry| !module.functions.contains_key(&entry.function))
        {
            return Err(undefined(missing.function));
        }
        Ok(module)
    }

    fn declare(&mut self, instruction: Instruction<'m>) -> Result {
        match instruction.op {
            Op::EntryPoint if instruction.word(0)? == ExecutionModel::Kernel as u32 => {
                self.entry_points.push(EntryPoint {
                    name: instruction.string(2)?.0,
                    function: instruction.word(1)?,
                });
            }
            Op::EntryPoint => return Err(Error::unsupported("shaders")),
            Op::ExecutionMode | Op::ExecutionModeId => {
                self.execution_modes.entry(instruction.word(0)?).or_default().push(instruction)
            }
            Op::Name => {
                self.names.insert(instruction.word(0)?, instruction.string(1)?.0);
            }
            Op::String | Op::ExtInstImport => {
                let text = instruction.string(1)?.0;
                // Such a list looks like "kernel_arg_type.NAME.float*,int,".
                let mut fields = text.splitn(3, '.');
                if let [Some(kind), Some(kernel), Some(list)] =
                    [fields.next(), fields.next(), fields.next()]
                    && kind.starts_with("kernel_arg_")
                {
                    self.argument_lists.insert(format!("{kind}.{kernel}"), list.to_owned());
                }
                self.strings.insert(instruction.word(0)?, text);
            }
            Op::Decorate => self.decorate(instruction.word(0)?, instruction.rest(1)?),
            Op::GroupDecorate => {
                for decoration in
                    self.decorations.get(&instruction.word(0)?).cloned().unwrap_or_default()
                {
                    for &target in instruction.rest(1)? {
                        self.decorate(target, decoration);
                    }
                }
            }
            _ => {
                if let Some(layout) = self.parse_type(instruction)? {
                    self.types.insert(instruction.word(0)?, Rc::new(layout));
                }
            }
        }
        Ok(())
    }

    fn decorate(&mut self, id: Id, decoration: &'m [u32]) {
        use Decoration::*;
        let is_needed = match decoration.first().copied().and_then(Decoration::from_u32) {
            Some(FuncParamAttr) => decoration.len() == 2 && decoration[1] < 8,
            Some(
                kind @ (SpecId | CPacked | BuiltIn | Volatile | Constant | SaturatedConversion
                | FPRoundingMode | LinkageAttributes),
            ) => self.decoration(id, kind).is_none(),
            _ => false,
        };
        if is_needed && !self.decorations.entry(id).or_default().contains(&decoration) {
            self.decorations.entry(id).or_default().push(decoration);
        }
    }

    /// The type that an instruction declares, if it declares one.
    fn parse_type(&self, instruction: Instruction) -> Result<Option<Layout>> {
        let word = |index| instruction.word(index);
        let unsupported = |feature: &str| Shape::Unsupported(feature.to_owned());
        let shape = match instruction.op {
            Op::TypeVoid | Op::TypeFunction => Shape::Void,
            Op::TypeBool => Shape::Scalar(Type::I1),
            Op::TypeInt => match Type::integer(word(1)?) {
                Some(ty) if ty != Type::I1 => Shape::Scalar(ty),
                _ => Shape::Unsupported(format!("integers of {} bits", word(1)?)),
            },
            Op::TypeFloat => match instruction.rest(1)? {
                [16] => Shape::Half,
                [32] => Shape::Scalar(Type::F32),
                [64] => Shape::Scalar(Type::F64),
                _ => unsupported("floating-point types other than half, float and double"),
            },
            Op::TypeVector => Shape::Vector {
                element: self.layout(word(1)?)?.clone(),
                count: u64::from(word(2)?),
            },
            Op::TypeArray => Shape::Array {
                element: self.layout(word(1)?)?.clone(),
                count: self.integer_constant(word(2)?)?,
            },
            Op::TypeStruct => {
                let members = instruction
                    .rest(1)?
                    .iter()
                    .map(|&id| self.layout(id).cloned())
                    .collect::<Result<_>>()?;
                return Layout::of_struct(
                    members,
                    self.decoration(word(0)?, Decoration::CPacked).is_some(),
                )
                .map(Some);
            }
            Op::TypePointer => Shape::Pointer { space: address_space(word(1)?), pointee: word(2)? },
            // The real declaration follows, and `pointee` finds it by this id.
            Op::TypeForwardPointer => {
                Shape::Pointer { space: address_space(word(1)?), pointee: word(0)? }
            }
            // Copies between local and global memory finish at once, so their events carry nothing.
            Op::TypeEvent => Shape::Scalar(Type::I64),
            Op::TypeOpaque => unsupported("values of incomplete types"),
            Op::TypeImage | Op::TypeSampledImage | Op::TypeSampler => {
                unsupported("images and samplers")
            }
            Op::TypePipe | Op::TypeReserveId | Op::TypePipeStorage => unsupported("pipes"),
            Op::TypeQueue | Op::TypeDeviceEvent => unsupported("enqueueing from a kernel"),
            _ => return Ok(None),
        };
        Layout::new(shape).map(Some)
    }

    pub fn layout(&self, id: Id) -> Result<&Rc<Layout>> {
        self.types.get(&id).ok_or_else(|| undefined(id))
    }

    /// What a pointer type points to.
    pub fn pointee(&self, pointer: &Layout) -> Result<&Rc<Layout>> {
        match &pointer.shape {
            Shape::Pointer { pointee, .. } => self.layout(*pointee),
            Shape::Unsupported(feature) => Err(Error::unsupported(feature)),
            _ => Err(Error::invalid("an instruction needs a pointer")),
        }
    }

    /// The bits of a scalar constant, which may be specialized.
    pub fn integer_constant(&self, id: Id) -> Result<u64> {
        let instruction = self.globals.get(&id).ok_or_else(|| undefined(id))?.instruction;
        let chosen = self
            .specialization_id(id)
            .and_then(|number| self.specializations.get(&number))
            .copied();
        Ok(match instruction.op {
            Op::Constant => literal(instruction.rest(2)?),
            Op::SpecConstant => chosen.unwrap_or(literal(instruction.rest(2)?)),
            Op::ConstantTrue => 1,
            Op::ConstantFalse | Op::ConstantNull => 0,
            Op::SpecConstantTrue => u64::from(chosen != Some(0)),
            Op::SpecConstantFalse => u64::from(chosen.unwrap_or(0) != 0),
            _ => {
                return Err(Error::unsupported(
                    "sizes that are computed from specialization constants",
                ));
            }
        })
    }

    fn specialization_id(&self, id: Id) -> Option<u32> {
        self.decoration(id, Decoration::SpecId)?.first().copied()
    }

    /// The `SpecId` and the size in bytes of each specialization constant, in order.
    pub fn specialization_constants(&self) -> Vec<(u32, usize)> {
        let describe = |(&id, global): (&Id, &Global)| {
            let layout = self.layout(global.instruction.word(0).ok()?).ok()?;
            Some((self.specialization_id(id)?, layout.size as usize))
        };
        let mut constants: Vec<(u32, usize)> = self.globals.iter().filter_map(describe).collect();
        constants.sort_unstable();
        constants
    }

    pub fn name(&self, id: Id) -> &str {
        self.names.get(&id).map_or("", String::as_str)
    }

    /// The operands of a decoration, if an id has it.
    pub fn decoration(&self, id: Id, kind: Decoration) -> Option<&'m [u32]> {
        self.decorations.get(&id)?.iter().find_map(|words| words.strip_prefix(&[kind as u32]))
    }

    pub fn has_attribute(
        &self,
        parameter: Id,
        attribute: spirv::FunctionParameterAttribute,
    ) -> bool {
        let wanted: &[u32] = &[Decoration::FuncParamAttr as u32, attribute as u32];
        self.decorations.get(&parameter).is_some_and(|decorations| decorations.contains(&wanted))
    }

    /// The name and the kind of an id's linkage, if it has one.
    pub fn linkage(&self, id: Id) -> Option<(String, spirv::LinkageType)> {
        let words = self.decoration(id, Decoration::LinkageAttributes)?;
        let (name, rest) = Instruction { op: Op::Decorate, words }.string(0).ok()?;
        Some((name, spirv::LinkageType::from_u32(*rest.first()?)?))
    }
}

pub fn undefined(id: Id) -> Error {
    Error::invalid(format_args!("%{id} is not defined, or is not of the right kind"))
}

fn is_constant(op: Op) -> bool {
    (Op::ConstantTrue as u32..=Op::SpecConstantOp as u32).contains(&(op as u32)) || op == Op::Undef
}

fn address_space(storage_class: u32) -> Option<Space> {
    match StorageClass::from_u32(storage_class)? {
        StorageClass::CrossWorkgroup => Some(Space::Global),
        StorageClass::UniformConstant => Some(Space::Constant),
        StorageClass::Workgroup => Some(Space::Local),
        StorageClass::Function | StorageClass::Private | StorageClass::Input => {
            Some(Space::Private)
        }
        _ => None,
    }
}

fn parse_function<'m>(
    start: Instruction<'m>,
    instructions: &mut impl Iterator<Item = Instruction<'m>>,
) -> Result<Function<'m>> {
    let mut function = Function { result_type: start.word(0)?, ..Function::default() };
    let mut block = None;
    for instruction in instructions {
        match instruction.op {
            Op::FunctionEnd => return Ok(function),
            Op::FunctionParameter => {
                function.parameters.push((instruction.word(0)?, instruction.word(1)?))
            }
            Op::Label => {
                let label = instruction.word(0)?;
                function.entry.get_or_insert(label);
                block = Some(function.blocks.entry(label).or_default());
            }
            _ => {
                if let Some(block) = &mut block {
                    block.push(instruction);
                }
            }
        }
    }
    Err(Error::invalid("it ends in the middle of a function"))
}
