//! Which nodes of each grammar define a name.
//!
//! These are lists of node kinds and not queries, which would take longer to compile than most files
//! do to parse.

use std::path::Path;

pub struct Language {
    extensions: &'static [&'static str],
    pub grammar: fn() -> tree_sitter::Language,
    /// Definitions wherever they are.
    pub items: &'static [&'static str],
    /// Definitions unless they are in a function.
    pub variables: &'static [&'static str],
    /// Definitions that are too many for an outline.
    pub members: &'static [&'static str],
    /// What has local variables.
    pub functions: &'static [&'static str],
}

#[rustfmt::skip]
const JAVASCRIPT: Language = Language {
    extensions: &["js", "jsx", "mjs", "cjs"],
    grammar: || tree_sitter_javascript::LANGUAGE.into(),
    // With TypeScript's, whose grammar extends this one.
    items: &[
        "abstract_class_declaration", "abstract_method_signature", "class_declaration",
        "enum_declaration", "function_declaration", "function_signature",
        "generator_function_declaration", "interface_declaration", "internal_module",
        "method_definition", "method_signature", "module", "type_alias_declaration",
    ],
    variables: &["variable_declarator", "field_definition", "public_field_definition"],
    members: &["property_signature", "enum_assignment"],
    functions: &[
        "arrow_function", "function_declaration", "function_expression", "generator_function",
        "generator_function_declaration", "method_definition",
    ],
};

#[rustfmt::skip]
static LANGUAGES: [Language; 8] = [
    Language {
        extensions: &["rs"],
        grammar: || tree_sitter_rust::LANGUAGE.into(),
        items: &[
            "associated_type", "const_item", "enum_item", "function_item",
            "function_signature_item", "impl_item", "macro_definition", "mod_item", "static_item",
            "struct_item", "trait_item", "type_item", "union_item",
        ],
        variables: &[],
        members: &["enum_variant", "field_declaration"],
        functions: &[],
    },
    Language {
        extensions: &["py", "pyi"],
        grammar: || tree_sitter_python::LANGUAGE.into(),
        items: &["class_definition", "function_definition"],
        variables: &["assignment"],
        members: &[],
        functions: &["function_definition"],
    },
    JAVASCRIPT,
    Language {
        extensions: &["ts", "mts", "cts"],
        grammar: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
        ..JAVASCRIPT
    },
    Language {
        extensions: &["tsx"],
        grammar: || tree_sitter_typescript::LANGUAGE_TSX.into(),
        ..JAVASCRIPT
    },
    Language {
        extensions: &["go"],
        grammar: || tree_sitter_go::LANGUAGE.into(),
        items: &[
            "function_declaration", "method_declaration", "method_elem", "type_alias", "type_spec",
        ],
        variables: &["const_spec", "var_spec"],
        members: &["field_declaration"],
        functions: &["func_literal", "function_declaration", "method_declaration"],
    },
    Language {
        extensions: &["c", "h"],
        grammar: || tree_sitter_c::LANGUAGE.into(),
        items: &[
            "enum_specifier", "function_definition", "preproc_def", "preproc_function_def",
            "struct_specifier", "type_definition", "union_specifier",
        ],
        variables: &["declaration"],
        members: &["enumerator", "field_declaration"],
        functions: &["function_definition"],
    },
    Language {
        extensions: &["java"],
        grammar: || tree_sitter_java::LANGUAGE.into(),
        items: &[
            "annotation_type_declaration", "class_declaration", "constructor_declaration",
            "enum_declaration", "interface_declaration", "method_declaration", "record_declaration",
        ],
        variables: &[],
        members: &["constant_declaration", "enum_constant", "field_declaration"],
        functions: &[],
    },
];

impl Language {
    pub const NAMES: &str = "Rust, Python, JavaScript, TypeScript, Go, C or Java";

    pub fn of(file: &Path) -> Option<&'static Self> {
        let extension = file.extension()?.to_str()?;
        LANGUAGES.iter().find(|language| language.extensions.contains(&extension))
    }

    /// Matches the files of every language.
    pub fn glob() -> String {
        let extensions: Vec<_> = LANGUAGES.iter().flat_map(|it| it.extensions).copied().collect();
        format!("*.{{{}}}", extensions.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_is_in_its_grammar() {
        for language in LANGUAGES.iter().filter(|it| it.extensions != JAVASCRIPT.extensions) {
            let grammars = [(language.grammar)(), (JAVASCRIPT.grammar)()];
            let grammars = &grammars[..=usize::from(language.items == JAVASCRIPT.items)];
            for kind in
                [language.items, language.variables, language.members, language.functions].concat()
            {
                assert!(grammars.iter().any(|it| it.id_for_node_kind(kind, true) != 0), "{kind}");
            }
        }
    }
}
