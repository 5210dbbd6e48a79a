//! The public Rust API is the one that `api/` records, so that a change to it shows in review.
//!
//! The lint `unreachable_pub` sees to it that whatever says `pub` is exported.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use lakehead::connector::Counter;
use syn::{
    Attribute, Fields, ImplItem, Item, Meta, TraitItem, Type, UseTree, Visibility, parse_quote,
};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[test]
fn record_is_current() {
    let mut main = public_items("lakehead");
    let mut reexported = BTreeSet::new();
    for item in &main {
        if let Item::Use(it) = item {
            used_names(&it.tree, &mut reexported);
        }
    }
    reexported.insert("LiveTable".to_owned());
    for inner in ["live", "sql", "stream"] {
        let is_reexported =
            |item: &Item| subject(item).is_some_and(|name| reexported.contains(&name));
        main.extend(public_items(inner).into_iter().filter(is_reexported));
    }
    check("lakehead", main);
    let mut connector = public_items("connector");
    // A macro writes this one.
    let counters =
        Vec::from_iter(Counter::ALL.iter().map(|counter| format!("{counter:?}"))).join(", ");
    let counter = format!("#[non_exhaustive] pub enum Counter {{ {counters} }}");
    connector.push(syn::parse_str(&counter).unwrap());
    check("lakehead-connector", connector);
    check(
        "lakehead-planner",
        public_items("planner")
            .into_iter()
            .filter(|item| subject(item).is_some_and(|name| reexported.contains(&name)))
            .collect(),
    );
    for name in ["python", "testkit"] {
        check(&format!("lakehead-{name}"), public_items(name));
    }
}

fn check(name: &str, items: Vec<Item>) {
    let text = |item: Item| {
        let name = subject(&item);
        let is_impl = matches!(item, Item::Impl(_));
        (
            name,
            is_impl,
            prettyplease::unparse(&parse_quote!(#item)).replace(" {}\n", ";\n"),
        )
    };
    let sorted: BTreeSet<_> = items.into_iter().map(text).collect();
    let current = Vec::from_iter(sorted.into_iter().map(|entry| entry.2)).join("\n");
    let path = format!("{ROOT}/api/{name}.txt");
    if std::env::var_os("LAKEHEAD_RECORD_API").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == current,
        "api/{name}.txt is out of date. Run this test with LAKEHEAD_RECORD_API=1, and see that the difference only adds."
    );
}

fn public_items(name: &str) -> Vec<Item> {
    let mut items = Vec::new();
    read(Path::new(&format!("{ROOT}/crates/{name}/src")), &mut items);
    let (impls, mut public): (Vec<_>, Vec<_>) = items
        .into_iter()
        .filter_map(outline)
        .partition(|item| matches!(item, Item::Impl(_)));
    let types: BTreeSet<_> = public.iter().filter_map(subject).collect();
    public.extend(
        impls
            .into_iter()
            .filter(|item| subject(item).is_some_and(|name| types.contains(&name))),
    );
    public
}

fn read(path: &Path, items: &mut Vec<Item>) {
    match fs::read_dir(path) {
        _ if path.ends_with("testkit/src/store.rs") => {}
        Ok(entries) => entries.for_each(|entry| read(&entry.unwrap().path(), items)),
        Err(_) => items.extend(
            syn::parse_file(&fs::read_to_string(path).unwrap())
                .unwrap()
                .items,
        ),
    }
}

/// What a user can rely on of an item, if anything: no bodies, docs or private parts.
fn outline(mut item: Item) -> Option<Item> {
    let shown = |attributes: &mut Vec<Attribute>, visibility: &Visibility| {
        let is_hidden = attributes
            .iter()
            .any(|attribute| matches!(&attribute.meta, Meta::List(attribute) if attribute.path.is_ident("doc")));
        attributes.retain(|attribute| {
            ["derive", "non_exhaustive"]
                .iter()
                .any(|name| attribute.path().is_ident(name))
        });
        !is_hidden && matches!(visibility, Visibility::Public(_))
    };
    let public = parse_quote!(pub);
    let fields = |fields: &mut Fields, are_public: bool| {
        for field in fields {
            if !shown(&mut field.attrs, &field.vis) && !are_public {
                field.ty = parse_quote!(_);
            }
        }
    };
    let is_public = match &mut item {
        Item::Const(it) => shown(&mut it.attrs, &it.vis),
        Item::Mod(it) => shown(&mut it.attrs, &it.vis),
        Item::Type(it) => shown(&mut it.attrs, &it.vis),
        Item::Use(it) => {
            shown(&mut it.attrs, &it.vis)
                && !matches!(&it.tree, UseTree::Path(it) if it.ident == "self")
        }
        Item::Fn(it) => {
            it.block.stmts.clear();
            shown(&mut it.attrs, &it.vis)
        }
        Item::Struct(it) => {
            fields(&mut it.fields, false);
            if let Fields::Named(all) = &mut it.fields {
                let is_private = |field: &syn::Field| !matches!(field.vis, Visibility::Public(_));
                let has_private = all.named.iter().any(is_private);
                all.named = all
                    .named
                    .iter()
                    .filter(|field| !is_private(field))
                    .cloned()
                    .collect();
                all.named
                    .extend::<Option<syn::Field>>(has_private.then(|| parse_quote!(private: _)));
            }
            shown(&mut it.attrs, &it.vis)
        }
        Item::Enum(it) => {
            for variant in &mut it.variants {
                shown(&mut variant.attrs, &public);
                fields(&mut variant.fields, true);
            }
            shown(&mut it.attrs, &it.vis)
        }
        Item::Trait(it) => {
            it.items.retain_mut(|member| match member {
                TraitItem::Fn(it) => shown(&mut it.attrs, &public),
                _ => true,
            });
            for member in &mut it.items {
                match member {
                    TraitItem::Const(it) => it.attrs.clear(),
                    TraitItem::Type(it) => it.attrs.clear(),
                    TraitItem::Fn(it) => {
                        it.default
                            .iter_mut()
                            .for_each(|block| *block = parse_quote!({ provided }));
                    }
                    _ => {}
                }
            }
            shown(&mut it.attrs, &it.vis)
        }
        Item::Impl(it) => {
            it.attrs.clear();
            it.items.retain_mut(|member| match member {
                ImplItem::Const(it) => shown(&mut it.attrs, &it.vis),
                ImplItem::Fn(it) => {
                    it.block.stmts.clear();
                    shown(&mut it.attrs, &it.vis)
                }
                _ => false,
            });
            it.trait_.is_some() || !it.items.is_empty()
        }
        _ => false,
    };
    is_public.then_some(item)
}

/// The name that an item defines, or whose methods it has.
fn subject(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(it) => &it.ident,
        Item::Enum(it) => &it.ident,
        Item::Fn(it) => &it.sig.ident,
        Item::Struct(it) => &it.ident,
        Item::Trait(it) => &it.ident,
        Item::Type(it) => &it.ident,
        Item::Impl(it) if let Type::Path(of) = it.self_ty.as_ref() => {
            &of.path.segments.last()?.ident
        }
        _ => return None,
    };
    Some(name.to_string())
}

fn used_names(tree: &UseTree, names: &mut BTreeSet<String>) {
    match tree {
        UseTree::Path(it) => used_names(&it.tree, names),
        UseTree::Group(it) => it.items.iter().for_each(|tree| used_names(tree, names)),
        UseTree::Name(it) => names.extend([it.ident.to_string()]),
        UseTree::Rename(_) | UseTree::Glob(_) => {}
    }
}
