//! Random expressions. None has a side effect or undefined behaviour.

use fastrand::Rng;

use crate::types::{DOUBLE, FLOAT, INT, INTEGERS, Kind, Type, UINT};

/// The size of the read-only buffer `in`. It holds 1,024 elements of any type.
pub const INPUT_BYTES: usize = 8192;

/// Something that an expression can read, such as a variable.
#[derive(Clone)]
pub struct Operand {
    pub text: String,
    pub ty: Type,
    /// Whether all work-items of a work-group see the same value.
    pub is_uniform: bool,
}

/// The random numbers, and what is visible at the statement being written.
pub struct Scope {
    pub rng: Rng,
    types: Vec<Type>,
    pub operands: Vec<Operand>,
    /// The `int` counters of the enclosing loops. Each lies between 0 and 255.
    pub counters: Vec<Operand>,
}

impl Scope {
    pub fn new(mut rng: Rng, floats: bool, doubles: bool) -> Self {
        // Few types for each kernel keep more of its operations free of conversions.
        let mut types = vec![INT];
        for _ in 0..3 {
            types.push(INTEGERS[rng.usize(..INTEGERS.len())]);
        }
        for (ty, is_allowed) in [(FLOAT, floats), (DOUBLE, doubles)] {
            if is_allowed && rng.bool() {
                types.extend([ty, ty]);
            }
        }
        let operand = |text: &str, ty, is_uniform| Operand { text: text.into(), ty, is_uniform };
        let operands = vec![
            operand("n", UINT, true),
            operand("((uint)get_group_id(0))", UINT, true),
            operand("gid", INT, false),
            operand("lid", INT, false),
            operand("((int)get_global_id(1))", INT, false),
        ];
        Self { rng, types, operands, counters: Vec::new() }
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub fn any_type(&mut self) -> Type {
        self.types[self.rng.usize(..self.types.len())]
    }

    /// An expression that may differ between work-items.
    pub fn value(&mut self, ty: Type) -> String {
        self.expression(ty, 2, false)
    }

    /// An index below `count`.
    pub fn index(&mut self, count: usize, is_uniform: bool) -> String {
        format!("({} % {count}u)", self.expression(UINT, 1, is_uniform))
    }

    pub fn condition(&mut self, depth: u32, is_uniform: bool) -> String {
        match self.rng.u8(..8) {
            0 if depth > 0 => {
                let left = self.condition(depth - 1, is_uniform);
                let right = self.condition(depth - 1, is_uniform);
                format!("({left} {} {right})", self.pick(&["&&", "||", "!="]))
            }
            1 if !is_uniform => {
                format!("(gid {} {})", self.pick(&["<", ">", "!="]), self.rng.u8(..40))
            }
            2 | 3 => format!("(({} & 1) == 0)", self.expression(UINT, depth, is_uniform)),
            _ => {
                let ty = self.any_type();
                let left = self.expression(ty, depth, is_uniform);
                let right = self.expression(ty, 0, is_uniform);
                format!("({left} {} {right})", self.pick(&["<", "<=", ">", ">=", "==", "!="]))
            }
        }
    }

    pub fn expression(&mut self, ty: Type, depth: u32, is_uniform: bool) -> String {
        if depth == 0 {
            return self.leaf(ty, is_uniform);
        }
        match self.rng.u8(..12) {
            0 | 1 => self.leaf(ty, is_uniform),
            2 => self.input(ty, is_uniform),
            3 => {
                let from = self.any_type();
                convert(&self.expression(from, depth - 1, is_uniform), from, ty)
            }
            4 => {
                let condition = self.condition(depth - 1, is_uniform);
                let then = self.expression(ty, depth - 1, is_uniform);
                let otherwise = self.leaf(ty, is_uniform);
                format!("(({ty})({condition} ? {then} : {otherwise}))")
            }
            _ => {
                let a = self.expression(ty, depth - 1, is_uniform);
                let b = self.expression(ty, depth - 1, is_uniform);
                let operation = match ty.kind {
                    Kind::Float => self.float_operation(ty, &a, &b, is_uniform),
                    _ => self.integer_operation(ty, &a, &b),
                };
                format!("(({ty})({operation}))")
            }
        }
    }

    fn integer_operation(&mut self, ty: Type, a: &str, b: &str) -> String {
        let wide = ty.wrapping();
        match self.rng.u8(..16) {
            0..8 => {
                let operator = self.pick(&["+", "+", "-", "*", "&", "|", "^", "<<"]);
                format!("({wide}){a} {operator} ({wide}){b}")
            }
            8 | 9 => format!("{a} >> {b}"),
            10 => {
                // The divisor is neither 0 nor -1.
                let divisor = match ty.kind {
                    Kind::Signed => format!("(({b} | 2) & ~1)"),
                    _ => format!("({b} | 1)"),
                };
                format!("{a} {} {divisor}", self.pick(&["/", "%"]))
            }
            11 => format!("{a} {} {}", self.pick(&["/", "%", ">>"]), self.rng.u8(1..20)),
            12 => format!("{}({a})", self.pick(&["clz", "popcount"])),
            _ => {
                let functions = ["min", "max", "mul_hi", "rotate", "add_sat", "sub_sat", "hadd"];
                format!("{}({a}, {b})", self.pick(&functions))
            }
        }
    }

    fn float_operation(&mut self, ty: Type, a: &str, b: &str, is_uniform: bool) -> String {
        match self.rng.u8(..10) {
            0..6 => format!("{a} {} {b}", self.pick(&["+", "+", "-", "*", "*", "/"])),
            6 => format!("{}({a}, {b})", self.pick(&["fmin", "fmax", "copysign"])),
            7 => format!("{}({a}, {b}, {})", self.pick(&["fma", "mad"]), self.leaf(ty, is_uniform)),
            _ => {
                let functions = ["-", "fabs", "sqrt", "floor", "ceil", "trunc", "rint"];
                format!("{}({a})", self.pick(&functions))
            }
        }
    }

    fn leaf(&mut self, ty: Type, is_uniform: bool) -> String {
        if self.rng.u8(..6) == 0 {
            return self.constant(ty);
        }
        let mut operands = [self.operands.as_slice(), &self.counters].concat();
        operands.retain(|operand| operand.is_uniform || !is_uniform);
        // A second draw favours operands that need no conversion.
        let mut operand = self.pick(&operands);
        if operand.ty != ty {
            operand = self.pick(&operands);
        }
        convert(&operand.text, operand.ty, ty)
    }

    fn constant(&mut self, ty: Type) -> String {
        if ty.kind == Kind::Float {
            let text = self.pick(&["0.0f", "-0.0f", "1.0f", "-2.5f", "0.1f", "1e-38f", "3e38f"]);
            return format!("(({ty}){text})");
        }
        let sign = 1u64 << (ty.bytes * 8 - 1);
        let any = self.rng.u64(..);
        format!("(({ty}){:#x}ul)", self.pick(&[1, any % 16, any % 256, !0, sign, sign - 1, any]))
    }

    /// An element of `in`, at an address with one of the patterns that back ends tell apart.
    pub fn input(&mut self, ty: Type, is_uniform: bool) -> String {
        let counters: Vec<Operand> = self.counters.clone();
        let mut shift = self.rng.u8(..).to_string();
        for counter in counters {
            if (counter.is_uniform || !is_uniform) && self.rng.bool() {
                shift = counter.text;
            }
        }
        let index = match self.rng.u8(..11) {
            _ if is_uniform => shift,
            0..3 => format!("gid + {shift}"),
            3 => format!("gid * {} + {shift}", self.rng.u8(2..6)),
            4 => format!("gid * (int)(n % 5) + {shift}"),
            5 => format!("{shift} + 128 - gid"),
            // These two wrap around between neighbouring work-items.
            6 => "(uchar)(gid + 250)".into(),
            7 => "128 + (char)(gid + 120)".into(),
            // This one counts up between most neighbours.
            8 => format!("(gid + {shift}) % (int)(n % 50 + 1)"),
            _ => self.index(1024, false),
        };
        format!("((global const {ty} *)in)[{index}]")
    }
}

pub fn convert(text: &str, from: Type, to: Type) -> String {
    if from == to {
        text.into()
    } else if from.kind == Kind::Float && to.kind != Kind::Float {
        format!("convert_{to}_sat({text})")
    } else {
        format!("(({to}){text})")
    }
}
