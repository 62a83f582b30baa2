//! A recursive-descent parser. Its limits bound the recursion of every later pass.

use super::lexer::{Lexer, Token};
use super::{Element, Expr, ExprKind, Fault, Literal, RESERVED_WORDS};

const MAX_CHARACTERS: usize = 100_000;
const MAX_BRACKETS: u16 = 64;
const MAX_HEIGHT: u16 = 250;

type Parsed = Result<Expr, Fault>;

pub(crate) fn parse(source: &str) -> Parsed {
    if source.len() > MAX_CHARACTERS && source.chars().count() > MAX_CHARACTERS {
        return Err(Fault::at(
            0,
            format!("the expression is longer than {MAX_CHARACTERS} characters"),
        ));
    }
    let mut lexer = Lexer::new(source);
    let (token, offset) = lexer.next_token()?;
    let mut parser = Parser {
        lexer,
        token,
        offset,
        nesting: 0,
    };
    let expr = parser.expression()?;
    match parser.token {
        Token::End => Ok(expr),
        _ => Err(parser.expected("an operator or the end of the expression")),
    }
}

fn node(offset: usize, kind: ExprKind) -> Parsed {
    match kind.height_below() {
        MAX_HEIGHT.. => Err(Fault::at(
            offset,
            format!("the expression chains more than {MAX_HEIGHT} operations"),
        )),
        below => Ok(Expr {
            kind,
            offset,
            height: below + 1,
        }),
    }
}

fn operator(offset: usize, symbol: &str, args: Vec<Expr>) -> Parsed {
    node(
        offset,
        ExprKind::Call {
            target: None,
            name: symbol.into(),
            args,
        },
    )
}

fn precedence(symbol: &str) -> Option<u8> {
    match symbol {
        "||" => Some(0),
        "&&" => Some(1),
        "==" | "!=" | "<" | "<=" | ">" | ">=" | "in" => Some(2),
        "+" | "-" => Some(3),
        "*" | "/" | "%" => Some(4),
        _ => None,
    }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    token: Token<'a>,
    offset: usize,
    nesting: u16,
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Result<Token<'a>, Fault> {
        let (next, offset) = self.lexer.next_token()?;
        self.offset = offset;
        Ok(std::mem::replace(&mut self.token, next))
    }

    fn eat(&mut self, symbol: &'static str) -> Result<bool, Fault> {
        let found = self.token == Token::Symbol(symbol);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn require(&mut self, symbol: &'static str) -> Result<(), Fault> {
        if self.eat(symbol)? {
            Ok(())
        } else {
            Err(self.expected(&format!("'{symbol}'")))
        }
    }

    fn expected(&self, wanted: &str) -> Fault {
        let found = match &self.token {
            Token::Name(text) => format!("'{text}'"),
            Token::Symbol(text) => format!("'{text}'"),
            Token::Magnitude(_) | Token::Literal(_) => "a literal".into(),
            Token::End => "the end of the expression".into(),
        };
        Fault::at(
            self.offset,
            format!("Syntax error: expected {wanted}, found {found}"),
        )
    }

    fn expression(&mut self) -> Parsed {
        if self.nesting == MAX_BRACKETS {
            return Err(Fault::at(
                self.offset,
                format!("the expression nests more than {MAX_BRACKETS} levels deep"),
            ));
        }
        self.nesting += 1;
        let mut branches = Vec::new();
        let mut last = self.binary(0)?;
        while let (offset, true) = (self.offset, self.eat("?")?) {
            let when_true = self.binary(0)?;
            self.require(":")?;
            branches.push((offset, last, when_true));
            last = self.binary(0)?;
        }
        self.nesting -= 1;
        branches
            .into_iter()
            .rev()
            .try_fold(last, |when_false, (offset, condition, when_true)| {
                node(
                    offset,
                    ExprKind::Conditional(Box::new([condition, when_true, when_false])),
                )
            })
    }

    fn binary(&mut self, loosest: u8) -> Parsed {
        let mut left = self.unary()?;
        while let Token::Symbol(symbol) = self.token
            && let Some(level) = precedence(symbol).filter(|level| *level >= loosest)
        {
            let offset = self.offset;
            let mut operands = vec![left];
            left = if matches!(symbol, "||" | "&&") {
                while self.eat(symbol)? {
                    operands.push(self.binary(level + 1)?);
                }
                node(
                    offset,
                    ExprKind::Logic {
                        decisive: symbol == "||",
                        operands,
                    },
                )?
            } else {
                self.advance()?;
                operands.push(self.binary(level + 1)?);
                operator(offset, symbol, operands)?
            };
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        let offset = self.offset;
        let Token::Symbol(symbol @ ("!" | "-")) = self.token else {
            let operand = self.primary()?;
            return self.suffixes(operand);
        };
        let mut odd = false;
        while self.eat(symbol)? {
            odd = !odd;
        }
        let signed = match self.token {
            Token::Magnitude(magnitude) if odd && symbol == "-" => {
                Some(self.integer(-i128::from(magnitude))?)
            }
            Token::Literal(Literal::Double(number)) if odd && symbol == "-" => {
                Some(Literal::Double(-number))
            }
            _ => None,
        };
        if let Some(literal) = signed {
            self.advance()?;
            return self.suffixes(node(offset, ExprKind::Literal(literal))?);
        }
        let operand = self.primary()?;
        let operand = self.suffixes(operand)?;
        if odd {
            operator(offset, symbol, vec![operand])
        } else {
            Ok(operand)
        }
    }

    fn integer(&self, number: i128) -> Result<Literal, Fault> {
        i64::try_from(number)
            .map(Literal::Int)
            .map_err(|_| Fault::at(self.offset, "the integer is out of range"))
    }

    fn suffixes(&mut self, mut expr: Expr) -> Parsed {
        loop {
            let offset = self.offset;
            let kind = if self.eat(".")? {
                let optional = self.eat("?")?;
                let name = self.name()?;
                if !optional && self.eat("(")? {
                    ExprKind::Call {
                        target: Some(Box::new(expr)),
                        name,
                        args: self.arguments()?,
                    }
                } else {
                    ExprKind::Select {
                        operand: Box::new(expr),
                        field: name,
                        optional,
                    }
                }
            } else if self.eat("[")? {
                let optional = self.eat("?")?;
                let index = Box::new(self.expression()?);
                self.require("]")?;
                ExprKind::Index {
                    operand: Box::new(expr),
                    index,
                    optional,
                }
            } else if matches!(self.token, Token::Symbol("{"))
                && let Some(name) = expr.as_qualified_name()
            {
                ExprKind::Record(name, self.sequence("}", Self::record_field)?)
            } else {
                return Ok(expr);
            };
            expr = node(offset, kind)?;
        }
    }

    fn name(&mut self) -> Result<String, Fault> {
        let Token::Name(name) = self.token else {
            return Err(self.expected("a name"));
        };
        self.advance()?;
        Ok(name.into())
    }

    fn arguments(&mut self) -> Result<Vec<Expr>, Fault> {
        let mut args = Vec::new();
        while !self.eat(")")? {
            if !args.is_empty() {
                self.require(",")?;
            }
            args.push(self.expression()?);
        }
        Ok(args)
    }

    fn primary(&mut self) -> Parsed {
        let offset = self.offset;
        let kind = match &self.token {
            Token::Magnitude(magnitude) => {
                let literal = self.integer(i128::from(*magnitude))?;
                self.advance()?;
                ExprKind::Literal(literal)
            }
            Token::Literal(literal) => {
                let literal = literal.clone();
                self.advance()?;
                ExprKind::Literal(literal)
            }
            Token::Symbol("(") => {
                self.advance()?;
                let inner = self.expression()?;
                self.require(")")?;
                return Ok(inner);
            }
            Token::Symbol("[") => ExprKind::List(self.sequence("]", Self::list_item)?),
            Token::Symbol("{") => ExprKind::Map(self.sequence("}", Self::map_entry)?),
            Token::Name(_) | Token::Symbol(".") => self.name_or_call()?,
            _ => return Err(self.expected("a value")),
        };
        node(offset, kind)
    }

    fn name_or_call(&mut self) -> Result<ExprKind, Fault> {
        self.eat(".")?;
        let offset = self.offset;
        let name = self.name()?;
        if RESERVED_WORDS.contains(&name.as_str()) {
            return Err(Fault::at(
                offset,
                format!("Syntax error: '{name}' is a reserved word"),
            ));
        }
        Ok(if self.eat("(")? {
            ExprKind::Call {
                target: None,
                name,
                args: self.arguments()?,
            }
        } else {
            ExprKind::Name(name)
        })
    }

    fn sequence<T>(
        &mut self,
        close: &'static str,
        item: fn(&mut Self) -> Result<T, Fault>,
    ) -> Result<Vec<T>, Fault> {
        self.advance()?;
        let mut items = Vec::new();
        while !self.eat(close)? {
            items.push(item(self)?);
            if !self.eat(",")? {
                self.require(close)?;
                break;
            }
        }
        Ok(items)
    }

    fn list_item(&mut self) -> Result<Element, Fault> {
        let optional = self.eat("?")?;
        Ok(Element {
            value: self.expression()?,
            optional,
        })
    }

    fn map_entry(&mut self) -> Result<(Expr, Element), Fault> {
        self.entry(Self::expression)
    }

    fn record_field(&mut self) -> Result<(Expr, Element), Fault> {
        self.entry(|parser| {
            node(
                parser.offset,
                ExprKind::Literal(Literal::String(parser.name()?)),
            )
        })
    }

    fn entry(&mut self, key: fn(&mut Self) -> Parsed) -> Result<(Expr, Element), Fault> {
        let optional = self.eat("?")?;
        let key = key(self)?;
        self.require(":")?;
        Ok((
            key,
            Element {
                value: self.expression()?,
                optional,
            },
        ))
    }
}
