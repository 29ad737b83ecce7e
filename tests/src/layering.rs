//! Keeps the top-level modules of each product crate in layers, which the compiler does only for crates.
//!
//! The sources are read as tokens and not as a syntax tree, so that paths in macro calls and attributes count too.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// What one crate's code refers to, outside its tests.
#[derive(Default)]
struct References {
    /// The top-level module behind each name in the crate's root. A glob import has the name `*`.
    root_names: Vec<(String, String)>,
    /// The names in the crate's root that each top-level module uses.
    used: BTreeMap<String, BTreeSet<String>>,
}

impl References {
    fn of(root_file: &Path) -> Self {
        let mut references = Self::default();
        references.scan(lex(&fs::read_to_string(root_file).unwrap()), &[], root_file.parent().unwrap());
        references
    }

    /// `folder` holds the files of the module's children.
    fn scan(&mut self, tokens: Vec<TokenTree>, module: &[String], folder: &Path) {
        let mut rest = tokens.as_slice();
        while let [token, after @ ..] = rest {
            rest = after;
            let text = token.to_string();
            match (token, text.as_str(), after) {
                (_, "#", [attribute, item @ ..]) if attribute.to_string().replace(' ', "") == "[cfg(test)]" => {
                    rest = after_item(item);
                }
                (_, "mod", [TokenTree::Ident(name), body, after @ ..]) => {
                    self.scan_child(name.to_string(), body, module, folder);
                    rest = after;
                }
                (_, "use", _) => rest = self.scan_path(after, module.to_vec(), module),
                (_, "crate" | "super", [colon, ..]) if colon.to_string() == ":" => {
                    let start = tokens.len() - after.len() - 1;
                    rest = self.scan_path(&tokens[start..], module.to_vec(), module);
                }
                (TokenTree::Group(group), ..) => self.scan(group.stream().into_iter().collect(), module, folder),
                // As in serde's `with = "crate::jump"`.
                (TokenTree::Literal(_), ..) if text.starts_with("\"crate::") || text.starts_with("\"super::") => {
                    self.scan(lex(text.trim_matches('"')), module, folder);
                }
                _ => {}
            }
        }
    }

    fn scan_child(&mut self, name: String, body: &TokenTree, parent: &[String], folder: &Path) {
        let folder = folder.join(&name);
        let tokens = match body {
            TokenTree::Group(inline) => inline.stream().into_iter().collect(),
            _ => {
                let text = fs::read_to_string(folder.with_extension("rs"))
                    .or_else(|_| fs::read_to_string(folder.join("mod.rs")));
                lex(&text.unwrap_or_else(|error| panic!("{}.rs: {error}", folder.display())))
            }
        };
        if parent.is_empty() {
            self.root_names.push((name.clone(), name.clone()));
        }
        self.scan(tokens, &[parent, &[name]].concat(), &folder);
    }

    /// Notes the path or the `use` tree at the start of `tokens`, which goes on from `path`. Returns what follows it.
    fn scan_path<'a>(&mut self, tokens: &'a [TokenTree], mut path: Vec<String>, module: &[String]) -> &'a [TokenTree] {
        let [first, rest @ ..] = tokens else { return tokens };
        match (first, first.to_string().as_str()) {
            (TokenTree::Group(list), _) if list.delimiter() == Delimiter::Brace => {
                for branch in Vec::from_iter(list.stream()).split(|token| token.to_string() == ",") {
                    self.scan_path(branch, path.clone(), module);
                }
                return rest;
            }
            (_, "crate") => path.clear(),
            (_, "super") => _ = path.pop(),
            (_, "self") => {}
            (TokenTree::Ident(_), name) | (_, name @ "*") => path.push(name.to_owned()),
            // A turbofish, or a macro's variable.
            _ => {
                self.note(&path, None, module);
                return tokens;
            }
        }
        match rest {
            [one, two, more @ ..] if format!("{one}{two}") == "::" => return self.scan_path(more, path, module),
            [keyword, alias, ..] if keyword.to_string() == "as" => self.note(&path, Some(alias.to_string()), module),
            _ => self.note(&path, None, module),
        }
        rest
    }

    fn note(&mut self, path: &[String], alias: Option<String>, module: &[String]) {
        let (Some(first), Some(last)) = (path.first(), path.last()) else { return };
        match module.first() {
            Some(user) => _ = self.used.entry(user.clone()).or_default().insert(first.clone()),
            None => self.root_names.push((alias.unwrap_or_else(|| last.clone()), first.clone())),
        }
    }

    /// A glob is taken to bring every name that it could.
    fn modules_used_by(&self, user: &str) -> BTreeSet<&str> {
        let mut modules = BTreeSet::new();
        for name in self.used.get(user).into_iter().flatten() {
            let is_known = self.root_names.iter().any(|(known, _)| known == name);
            let sought = if is_known { name } else { "*" };
            let found = self.root_names.iter().filter(|(known, _)| name == "*" || known == sought);
            modules.extend(found.map(|(_, module)| module.as_str()).filter(|module| *module != user));
        }
        modules
    }

    /// The shortest circle through each module that is in one.
    fn circles(&self) -> BTreeSet<String> {
        let circles = self.used.keys().filter_map(|module| self.shortest_circle(module));
        circles
            .map(|mut circle| {
                let first = (0..circle.len()).min_by_key(|&index| circle[index]).unwrap();
                circle.rotate_left(first);
                format!("{} -> {}", circle.join(" -> "), circle[0])
            })
            .collect()
    }

    fn shortest_circle<'a>(&'a self, start: &'a str) -> Option<Vec<&'a str>> {
        let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
        while let Some(way) = ways.pop_front() {
            for next in self.modules_used_by(way[way.len() - 1]) {
                if next == start {
                    return Some(way);
                }
                if seen.insert(next) {
                    ways.push_back([&way[..], &[next]].concat());
                }
            }
        }
        None
    }
}

fn lex(text: &str) -> Vec<TokenTree> {
    text.parse::<TokenStream>().unwrap().into_iter().collect()
}

/// Skips an item, a statement or a field. A comma ends it only if that cannot be one between generic arguments.
fn after_item(tokens: &[TokenTree]) -> &[TokenTree] {
    let mut open_angles = 0;
    for (index, token) in tokens.iter().enumerate() {
        match token.to_string().chars().next() {
            Some('<') => open_angles += 1,
            Some('>') if open_angles > 0 => open_angles -= 1,
            Some(',') if open_angles > 0 => {}
            Some(',' | ';' | '{') => return &tokens[index + 1..],
            _ => {}
        }
    }
    &[]
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn product_files() -> Vec<PathBuf> {
    let checkout = Path::new(CHECKOUT).canonicalize().unwrap();
    ["api", "sink", "worker", "operator", "cli"].iter().flat_map(|name| files_under(&checkout.join(name))).collect()
}

#[test]
fn no_top_level_modules_use_each_other_in_a_circle() {
    let mut found = Vec::new();
    for manifest in product_files().iter().filter(|file| file.ends_with("Cargo.toml")) {
        let mut roots = vec![manifest.with_file_name("src/lib.rs"), manifest.with_file_name("src/main.rs")];
        roots.retain(|root| root.exists());
        assert!(!roots.is_empty(), "{} has no root file in the usual place, so it is not checked", manifest.display());
        for root in roots {
            found.extend(References::of(&root).circles().iter().map(|circle| format!("{}: {circle}", root.display())));
        }
    }
    assert!(found.is_empty(), "move what these modules share into a lower one:\n{}", found.join("\n"));
}

#[test]
fn no_module_is_a_mod_rs() {
    let mut files = [product_files(), files_under(Path::new(env!("CARGO_MANIFEST_DIR")))].concat();
    files.retain(|file| file.ends_with("mod.rs"));
    assert!(files.is_empty(), "write foo.rs beside foo/, in place of {files:#?}");
}

#[test]
fn a_circle_is_seen_however_it_is_written_but_not_in_tests() {
    let circles = |code: &str| {
        let root = format!("mod a {{ use crate::b::B; }} mod b {{ {code} }} mod c {{}} pub use a::{{A, Old as New}};");
        let mut references = References::default();
        references.scan(lex(&root), &[], Path::new(""));
        Vec::from_iter(references.circles())
    };
    for code in [
        "use crate::a;",
        "use crate::{c::{self, C}, a::A};",
        "use super::a::A;",
        "mod inner { use super::{super::a::A, B}; }",
        "use crate::A;",
        "use super::New;",
        "use crate::*;",
        "fn f() { println!(\"{}\", crate::a::f::<u8>()) }",
        "struct B { #[serde(with = \"crate::a\")] a: u8 }",
        "struct B { #[cfg(test)] c: Map<u8, u8>, a: crate::A }",
        "#[cfg(test)] mod tests; use crate::a;",
    ] {
        assert_eq!(circles(code), ["a -> b -> a"], "{code}");
    }
    for code in [
        "use crate::c::A;",
        "mod a {} mod inner { use super::a; }",
        "/// See [`crate::a`].\n pub(crate) struct B;",
        "#[cfg(test)] use crate::{a, c};",
        "#[cfg(test)] fn f<T, U>() -> Result<T, crate::A> { crate::a::f() }",
        "#[cfg(test)] mod tests { use crate::a; }",
    ] {
        assert!(circles(code).is_empty(), "{code}");
    }
}
