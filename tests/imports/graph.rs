//! Resolves each path in a crate to the file that defines its item, and finds the cycles between files.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use crate::modules::Module;

/// For each file, the other files that it imports from, and the names that it imports from each.
type Graph<'a> = BTreeMap<&'a Path, BTreeMap<&'a Path, BTreeSet<&'a str>>>;

/// What a path in the crate leads to.
#[derive(Clone, Copy)]
enum Target<'a> {
    Module(usize),
    Item { module: usize, name: &'a str },
}

struct Resolver<'a> {
    modules: &'a [Module],
    /// The names that are being looked up, each with its module. Glob imports can refer to each other.
    in_progress: HashSet<(usize, &'a str)>,
}

/// Describes each import that is part of a cycle, as "FILE imports NAMES from FILE". The files are
/// shown relative to `base`.
pub fn imports_in_cycles(modules: &[Module], base: &Path) -> Vec<String> {
    let graph = import_graph(modules);
    let show = |file: &Path| file.strip_prefix(base).unwrap_or(file).display().to_string();
    let mut lines = Vec::new();
    for (&file, imports) in &graph {
        for (&other, names) in imports {
            if reaches(&graph, other, file) {
                let names = Vec::from_iter(names.iter().copied()).join(", ");
                lines.push(format!("{} imports {names} from {}", show(file), show(other)));
            }
        }
    }
    lines
}

fn import_graph(modules: &[Module]) -> Graph<'_> {
    let mut resolver = Resolver { modules, in_progress: HashSet::new() };
    let mut graph = Graph::new();
    for (index, importer) in modules.iter().enumerate() {
        for path in &importer.mentions {
            if let Some(Target::Item { module, name }) = resolver.resolve(index, path, false)
                && modules[module].file != importer.file
            {
                let imports = graph.entry(&importer.file).or_default();
                imports.entry(&modules[module].file).or_default().insert(name);
            }
        }
    }
    graph
}

fn reaches(graph: &Graph, start: &Path, goal: &Path) -> bool {
    let mut seen = HashSet::from([start]);
    let mut waiting = vec![start];
    while let Some(file) = waiting.pop() {
        for &next in graph.get(file).into_iter().flat_map(BTreeMap::keys) {
            if seen.insert(next) {
                waiting.push(next);
            }
        }
    }
    seen.contains(goal)
}

impl<'a> Resolver<'a> {
    /// Resolves a path as the module `from` sees it. Returns `None` for a path into another crate, or a
    /// local variable. `is_prefix` says that more segments follow, so a function cannot be meant.
    fn resolve(&mut self, from: usize, path: &'a [String], is_prefix: bool) -> Option<Target<'a>> {
        let mut module = from;
        for (index, segment) in path.iter().enumerate() {
            module = match segment.as_str() {
                "crate" => 0,
                "self" => module,
                "super" => self.modules[module].parent,
                name => match self.look_up(module, name, is_prefix || index + 1 < path.len())? {
                    Target::Module(child) => child,
                    // The remaining segments name a variant or a method of this item.
                    item => return Some(item),
                },
            };
        }
        Some(Target::Module(module))
    }

    /// Finds one name in a module, following its imports and re-exports.
    fn look_up(&mut self, index: usize, name: &'a str, is_prefix: bool) -> Option<Target<'a>> {
        let module = &self.modules[index];
        // A module and a function may share a name.
        let child = module.children.get(name).map(|&child| Target::Module(child));
        if is_prefix && child.is_some() {
            return child;
        }
        if module.definitions.contains(name) {
            return Some(Target::Item { module: index, name });
        }
        if !self.in_progress.insert((index, name)) {
            return child;
        }
        let found = match module.imports.get(name) {
            Some(path) => self.resolve(index, path, is_prefix),
            None => child.or_else(|| self.look_up_in_globs(index, name, is_prefix)),
        };
        self.in_progress.remove(&(index, name));
        found
    }

    fn look_up_in_globs(
        &mut self,
        index: usize,
        name: &'a str,
        is_prefix: bool,
    ) -> Option<Target<'a>> {
        for glob in &self.modules[index].globs {
            if let Some(Target::Module(source)) = self.resolve(index, glob, true)
                && let Some(target) = self.look_up(source, name, is_prefix)
            {
                return Some(target);
            }
        }
        None
    }
}
