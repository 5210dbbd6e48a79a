//! The parser's generic dialect, with operators that bind as they do in DuckDB and PostgreSQL.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword::{AS, DISTINCT, FROM, IS, NOT, OF};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::Result;

#[derive(Debug)]
pub(super) struct Grammar {
    has_versions: bool,
}

impl Grammar {
    /// The parser takes `before` and `changes` for keywords where tables have versions, so it is told
    /// of those only for a statement that says `AS OF`.
    pub(super) fn of(tokens: &[TokenWithSpan]) -> &'static Self {
        let words = tokens.iter().filter_map(|token| match &token.token {
            Token::Word(word) => Some(word.keyword),
            _ => None,
        });
        match words
            .clone()
            .zip(words.skip(1))
            .any(|pair| pair == (AS, OF))
        {
            true => &Self { has_versions: true },
            false => &Self {
                has_versions: false,
            },
        }
    }

    pub(super) fn parser(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
        Parser::new(Self::of(&tokens)).with_tokens_with_locations(tokens)
    }
}

macro_rules! as_generic {
    ($($ability:ident)*) => {
        $(fn $ability(&self) -> bool { GenericDialect.$ability() })*
    };
}

/// It would else be read as an alias.
fn is_isnull(token: &Token) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("isnull"))
}

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    /// `a = b IN (…)` and `a = b LIKE …` compare last.
    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Eq => GenericDialect.prec_value(Precedence::Like) - 1,
            other => GenericDialect.prec_value(other),
        }
    }

    /// `'a' || 1 + 2` adds first, `2 * 3 ^ 2` raises first, and `5 | 2 & 1` goes from the left.
    fn get_next_precedence(&self, parser: &Parser<'_>) -> Option<Result<u8, ParserError>> {
        match &parser.peek_token_ref().token {
            token if is_isnull(token) => Some(Ok(self.prec_value(Precedence::Is))),
            Token::StringConcat
            | Token::Arrow
            | Token::LongArrow
            | Token::Pipe
            | Token::Ampersand
            | Token::Sharp
            | Token::ShiftLeft
            | Token::ShiftRight
            | Token::Tilde
            | Token::TildeAsterisk
            | Token::ExclamationMarkTilde
            | Token::ExclamationMarkTildeAsterisk => {
                Some(Ok(self.prec_value(Precedence::PlusMinus) - 1))
            }
            Token::Caret => Some(Ok(self.prec_value(Precedence::MulDivModOp) + 1)),
            _ => None,
        }
    }

    /// `-2 ^ 2` negates first.
    fn parse_prefix(&self, parser: &mut Parser<'_>) -> Option<Result<Expr, ParserError>> {
        parser.consume_token(&Token::Minus).then(|| {
            let value = parser.parse_subexpr(self.prec_value(Precedence::MulDivModOp) + 1)?;
            Ok(Expr::UnaryOp {
                op: UnaryOperator::Minus,
                expr: Box::new(value),
            })
        })
    }

    fn supports_table_versioning(&self) -> bool {
        self.has_versions
    }

    fn supports_notnull_operator(&self) -> bool {
        true
    }

    /// The parser lets `IS DISTINCT FROM` take all that follows it, `AND` and `OR` included.
    fn parse_infix(
        &self,
        parser: &mut Parser<'_>,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        if is_isnull(&parser.peek_token_ref().token) {
            parser.advance_token();
            return Some(Ok(Expr::IsNull(Box::new(left.clone()))));
        }
        let join: fn(Box<Expr>, Box<Expr>) -> Expr = if parser.parse_keywords(&[IS, DISTINCT, FROM])
        {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Expr::IsNotDistinctFrom
        } else if parser.consume_token(&Token::Caret) {
            |left, right| Expr::BinaryOp {
                left,
                op: BinaryOperator::PGExp,
                right,
            }
        } else if parser.consume_token(&Token::Sharp) {
            |left, right| Expr::BinaryOp {
                left,
                op: BinaryOperator::PGBitwiseXor,
                right,
            }
        } else {
            return None;
        };
        let right = parser.parse_subexpr(precedence);
        Some(right.map(|right| join(Box::new(left.clone()), Box::new(right))))
    }

    fn is_delimited_identifier_start(&self, letter: char) -> bool {
        GenericDialect.is_delimited_identifier_start(letter)
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        GenericDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        GenericDialect.is_identifier_part(letter)
    }

    // All that a query can use. What is left out would be read as a name, and not be refused.
    as_generic! {
        allow_extract_custom allow_extract_single_quotes support_map_literal_syntax
        supports_array_join_syntax supports_array_typedef_with_brackets
        supports_bitwise_shift_operators supports_comma_separated_trim
        supports_comment_optimizer_hint supports_connect_by supports_cte_without_as
        supports_data_type_signed_suffix supports_dictionary_syntax supports_empty_projections
        supports_explain_with_utility_options supports_extract_comma_syntax
        supports_filter_during_aggregation supports_from_first_select supports_group_by_expr
        supports_group_by_with_modifier supports_interpolate supports_interval_options
        supports_left_associative_joins_without_parens supports_limit_by supports_limit_comma
        supports_match_against supports_match_recognize
        supports_named_fn_args_with_assignment_operator supports_parens_around_table_factor
        supports_pipe_operator supports_prewhere supports_projection_trailing_commas
        supports_select_format supports_select_item_multi_column_alias
        supports_select_wildcard_except supports_select_wildcard_exclude
        supports_select_wildcard_ilike supports_select_wildcard_rename
        supports_select_wildcard_replace supports_settings supports_struct_literal
        supports_try_convert supports_values_as_table_factor
        supports_window_clause_named_window_reference supports_window_function_null_treatment_arg
        supports_with_fill supports_xml_expressions
    }
}
