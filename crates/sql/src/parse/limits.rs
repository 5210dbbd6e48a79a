//! Refuses SQL that would take the engine all its stack, memory or time.
//!
//! It goes by tokens, since a tree that is too deep cannot even be dropped.

use std::mem;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakehead_connector::{Error, Result};

use super::is_significant;
use super::words::keyword;

const MAX_SCRIPT_BYTES: usize = 8 << 20;
const MAX_TOKENS: usize = 1_000_000;
const MAX_NESTING: usize = 48;
const MAX_RETRIED: usize = 16;
const MAX_OPERATORS: usize = 500;
const MAX_CONNECTIVES: usize = 1_000;
const MAX_UNIONS: usize = 1_000;
const MAX_JOINS: usize = 256;

/// After a mistake within one of these, the parser reads it again as a plain function. So each one
/// around the mistake doubles the time.
const RETRIED: [Keyword; 18] = [
    Keyword::ARRAY,
    Keyword::CASE,
    Keyword::CAST,
    Keyword::CEIL,
    Keyword::CONVERT,
    Keyword::EXTRACT,
    Keyword::FLOOR,
    Keyword::INTERVAL,
    Keyword::NOT,
    Keyword::OVERLAY,
    Keyword::POSITION,
    Keyword::SAFE_CAST,
    Keyword::STRUCT,
    Keyword::SUBSTR,
    Keyword::SUBSTRING,
    Keyword::TRIM,
    Keyword::TRY_CAST,
    Keyword::TRY_CONVERT,
];

pub(super) fn check_script(text: &str) -> Result<()> {
    if text.len() <= MAX_SCRIPT_BYTES {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the SQL is over {} MiB. Run it in parts, or put its values in a file and read that.",
        MAX_SCRIPT_BYTES >> 20
    )))
}

pub(super) fn check_statement(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut gauge = Gauge::default();
    let mut before = [&Token::EOF; 2];
    for token in tokens.iter().filter(|token| is_significant(token)) {
        gauge.read(&token.token, before);
        if let Some((excess, hint)) = gauge.excess() {
            let place = token.span.start;
            return Err(Error::invalid(format!(
                "by line {}, column {}, the statement has {excess}. {hint}.",
                place.line, place.column
            )));
        }
        before = [before[1], &token.token];
    }
    Ok(())
}

/// The size of a statement so far.
#[derive(Default)]
struct Gauge {
    level: Level,
    outer: Vec<Level>,
    tokens: usize,
    unions: usize,
    /// With subqueries, and whatever else stacks one plan on another.
    joins: usize,
    has_query: bool,
}

/// What stands within one pair of brackets, within one `CASE`, or outside them all.
#[derive(Default)]
struct Level {
    is_case: bool,
    depth: usize,
    /// How many of the levels down to this one are [`RETRIED`].
    retried: usize,
    /// The types that are open, as in `ARRAY<ARRAY<`.
    angles: usize,
    /// The brackets that have followed others directly, as in `INT[][]`.
    suffixes: usize,
    /// Whether a comma joins tables.
    lists_tables: bool,
    operators: Chain,
    /// `AND` and `OR`
    connectives: Chain,
}

/// Operators in a row. Each makes the tree one deeper, though the text looks flat.
#[derive(Default)]
struct Chain {
    links: usize,
    /// The longest chain within one of its operands.
    inner: usize,
    /// The longest that has ended.
    longest: usize,
}

impl Chain {
    fn length(&self) -> usize {
        self.longest.max(self.links + self.inner)
    }

    fn end(&mut self) {
        (self.longest, self.links, self.inner) = (self.length(), 0, 0);
    }

    fn enclose(&mut self, operand: &Self) {
        self.inner = self.inner.max(operand.length());
    }
}

impl Level {
    fn nesting(&self) -> usize {
        self.depth + self.angles + self.suffixes
    }

    fn end_expression(&mut self) {
        self.operators.end();
        self.connectives.end();
    }
}

impl Gauge {
    /// `before` has the two tokens that came last, in their order.
    fn read(&mut self, token: &Token, before: [&Token; 2]) {
        self.tokens += 1;
        let (level, previous) = (&mut self.level, keyword(before[1]));
        level.suffixes = match (before[1], token) {
            (Token::RBracket, Token::LBracket) => level.suffixes + 1,
            _ => 0,
        };
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                level.operators.links += usize::from(*token == Token::LBracket);
                self.open(false, RETRIED.contains(&previous));
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                while self.level.is_case {
                    self.close();
                }
                self.close();
            }
            Token::Comma => {
                level.end_expression();
                self.joins += usize::from(level.lists_tables);
            }
            Token::Lt if matches!(previous, Keyword::ARRAY | Keyword::MAP | Keyword::STRUCT) => {
                level.angles += 1;
            }
            Token::Gt if level.angles > 0 => level.angles -= 1,
            Token::ShiftRight if level.angles > 1 => level.angles -= 2,
            Token::VerticalBarRightAngleBracket => self.joins += 1,
            Token::Word(word) if *before[1] != Token::Period => {
                self.read_word(word.keyword, before)
            }
            Token::Word(_) | Token::Number(..) | Token::SingleQuotedString(_) => {}
            _ => level.operators.links += usize::from(*token != Token::Period),
        }
    }

    fn read_word(&mut self, word: Keyword, before: [&Token; 2]) {
        use Keyword::*;
        let level = &mut self.level;
        match word {
            AND | OR => {
                level.operators.end();
                level.connectives.links += 1;
                // What seemed a type was a comparison, such as `map < 3`.
                level.angles = 0;
            }
            AT | BETWEEN | COLLATE | DIV | ILIKE | IN | IS | LIKE | NOTNULL | OPERATOR
            | OVERLAPS | REGEXP | RLIKE | SIMILAR | XOR => level.operators.links += 1,
            ELSE | HAVING | ON | THEN | WHEN => level.end_expression(),
            BY | WHERE => {
                level.end_expression();
                level.lists_tables = false;
            }
            FROM if keyword(before[1]) == DISTINCT => {}
            FROM | SELECT | VALUES => {
                level.end_expression();
                level.lists_tables = word == FROM;
                let is_united = matches!(keyword(before[0]), ALL | DISTINCT | NAME | UNION);
                self.joins += usize::from(*before[1] == Token::LParen && !is_united);
                self.has_query = true;
            }
            EXCEPT if *before[1] == Token::Mul => {}
            EXCEPT | INTERSECT | JOIN | MINUS => self.joins += 1,
            UNION => self.unions += 1,
            EXPLAIN if !self.has_query => level.depth += 1,
            CASE => self.open(true, false),
            END if level.is_case => self.close(),
            _ => {}
        }
    }

    fn open(&mut self, is_case: bool, is_retried: bool) {
        let inner = Level {
            is_case,
            depth: self.level.nesting() + 1,
            retried: self.level.retried + usize::from(is_retried),
            ..Level::default()
        };
        self.outer.push(mem::replace(&mut self.level, inner));
    }

    /// A bracket that closes nothing is left for the parser to refuse.
    fn close(&mut self) {
        if let Some(outer) = self.outer.pop() {
            let inner = mem::replace(&mut self.level, outer);
            self.level.operators.enclose(&inner.operators);
            self.level.connectives.enclose(&inner.connectives);
        }
    }

    /// A limit that has been passed, and what to do about it.
    fn excess(&self) -> Option<(String, &'static str)> {
        let over = |size: usize, limit: usize, what: &str, hint: &'static str| {
            (size > limit).then(|| (format!("over {limit} {what}"), hint))
        };
        let level = &self.level;
        [
            over(
                self.tokens,
                MAX_TOKENS,
                "words, values and signs",
                "Put its values in a file, and read that",
            ),
            over(
                level.nesting(),
                MAX_NESTING,
                "levels of nesting",
                "Name the inner parts with WITH",
            ),
            over(
                level.retried,
                MAX_RETRIED,
                "of CAST, NOT, TRIM and their like within one another",
                "Name the inner parts with WITH",
            ),
            over(
                level.operators.length(),
                MAX_OPERATORS,
                "operators in a row",
                "Group them in parentheses",
            ),
            over(
                level.connectives.length(),
                MAX_CONNECTIVES,
                "of AND and OR in a row",
                "Use IN, or join a table of the values",
            ),
            over(
                self.unions,
                MAX_UNIONS,
                "unions",
                "Use VALUES for rows, and a folder or a glob for files",
            ),
            over(
                self.joins,
                MAX_JOINS,
                "joins and subqueries",
                "Write a part of it to a table first, and read that",
            ),
        ]
        .into_iter()
        .flatten()
        .next()
    }
}
