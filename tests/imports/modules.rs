//! Reads a crate's source files into a tree of modules, with the names that each defines and mentions.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Item, ItemMod, UseTree};

/// A path such as `super::queue::Queue`, as its segments.
pub type Segments = Vec<String>;

#[derive(Default)]
pub struct Module {
    /// The file that holds the module's text. An inline module shares its parent's.
    pub file: PathBuf,
    /// The index of the parent module. The crate's root has index 0, and is its own parent.
    pub parent: usize,
    pub children: HashMap<String, usize>,
    /// The types, functions, constants and macros that the module itself defines.
    pub definitions: HashSet<String>,
    /// What each name from a `use` stands for. A `use` inside a function counts for the whole module.
    pub imports: HashMap<String, Segments>,
    /// The paths before `::*` in its glob imports.
    pub globs: Vec<Segments>,
    /// Every path in its `use` lines and its code.
    pub mentions: HashSet<Segments>,
}

/// Reads the crate whose root file is `root`.
pub fn read_crate(root: &Path) -> Vec<Module> {
    let mut modules = Vec::new();
    read_module(&mut modules, 0, root, root.parent().unwrap(), &parse(root));
    modules
}

fn parse(file: &Path) -> Vec<Item> {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    syn::parse_file(&text).unwrap_or_else(|error| panic!("{file:?}: {error}")).items
}

/// Adds a module and all below it, and returns its index. `folder` is where its children's files are.
fn read_module(
    modules: &mut Vec<Module>,
    parent: usize,
    file: &Path,
    folder: &Path,
    items: &[Item],
) -> usize {
    let index = modules.len();
    modules.push(Module { file: file.canonicalize().unwrap(), parent, ..Module::default() });
    for item in items {
        let Item::Mod(declaration) = item else {
            modules[index].definitions.extend(defined_name(item));
            modules[index].visit_item(item);
            continue;
        };
        let name = declaration.ident.to_string();
        let child_folder = folder.join(&name);
        let child = if let Some((_, items)) = &declaration.content {
            read_module(modules, index, file, &child_folder, items)
        } else if let Some(path) = path_attribute(declaration) {
            let file = file.with_file_name(path);
            read_module(modules, index, &file, file.parent().unwrap(), &parse(&file))
        } else {
            let plain = child_folder.with_extension("rs");
            let file = if plain.exists() { plain } else { child_folder.join("mod.rs") };
            read_module(modules, index, &file, &child_folder, &parse(&file))
        };
        modules[index].children.insert(name, child);
    }
    index
}

/// The value of `#[path = "..."]` on a module's declaration.
fn path_attribute(declaration: &ItemMod) -> Option<String> {
    let attribute = declaration.attrs.iter().find(|it| it.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    }
}

fn defined_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Union(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

impl Module {
    fn add_use_tree(&mut self, mut prefix: Segments, tree: &UseTree) {
        match tree {
            UseTree::Path(path) => {
                prefix.push(path.ident.to_string());
                self.add_use_tree(prefix, &path.tree);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use_tree(prefix.clone(), tree);
                }
            }
            UseTree::Glob(_) => self.globs.push(prefix),
            UseTree::Name(name) => self.add_import(prefix, &name.ident, None),
            UseTree::Rename(name) => self.add_import(prefix, &name.ident, Some(&name.rename)),
        }
    }

    fn add_import(&mut self, mut path: Segments, last: &syn::Ident, rename: Option<&syn::Ident>) {
        if last != "self" {
            path.push(last.to_string());
        }
        if let Some(name) = rename.map(ToString::to_string).or(path.last().cloned()) {
            self.imports.insert(name, path.clone());
        }
        self.mentions.insert(path);
    }

    /// Finds the paths in a macro's tokens, which the parser leaves alone.
    fn add_paths_in_tokens(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut colons = 0;
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if colons != 2 || !matches!(token, TokenTree::Ident(_)) {
                self.mentions.insert(std::mem::take(&mut path));
            }
            colons = 0;
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.add_paths_in_tokens(group.stream()),
                _ => {}
            }
        }
        self.mentions.insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use_tree(Segments::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.insert(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_paths_in_tokens(call.tokens.clone());
        visit::visit_macro(self, call);
    }
}
