//! Statements, one to a line.

use program::Referent;
use program::exceptions::Catch;
use program::nesting::with_stack;
use program::syntax::{Case, Expression, Handler, Label, Statement, StatementKind};

use crate::printer::Printer;
use crate::{Mark, Style};

impl Printer<'_> {
    pub fn statements(&mut self, statements: &[Statement]) {
        let mut rest = statements;
        while let [statement, ..] = rest {
            // A label stands out at the margin.
            self.new_line_at(if let StatementKind::Label(_) = statement.kind { 0 } else { self.depth });
            let count = self.composite_assignment(rest).unwrap_or_else(|| {
                with_stack(|| self.statement(statement));
                1
            });
            rest = &rest[count..];
        }
        if let Some(Statement { kind: StatementKind::Label(_), .. }) = statements.last() {
            self.end_label();
        }
    }

    /// C wants a statement after a label.
    fn end_label(&mut self) {
        if self.style == Style::Compiling {
            self.text(";");
        }
    }

    fn block(&mut self, body: &[Statement]) {
        self.text(" {");
        self.depth += 1;
        self.statements(body);
        self.close_block();
    }

    fn test(&mut self, keyword: &str, condition: &Expression) {
        self.text(keyword);
        self.text(" (");
        self.whole_expression(condition);
        self.text(")");
    }

    fn statement(&mut self, statement: &Statement) {
        if !matches!(statement.kind, StatementKind::DoWhile { .. }) {
            self.anchor(statement.address);
        }
        match &statement.kind {
            StatementKind::Expression(expression) => {
                self.effect(expression);
                self.text(";");
            }
            StatementKind::Return(None) => self.text("return;"),
            StatementKind::Return(Some(value)) => {
                self.text("return ");
                if self.composite_results(value).is_none() {
                    self.whole_expression(value);
                }
                self.text(";");
            }
            StatementKind::If { condition, then, otherwise } => self.branch(condition, then, otherwise),
            StatementKind::While { condition, body } => {
                self.test("while", condition);
                self.block(body);
            }
            StatementKind::DoWhile { body, condition } => {
                self.text("do");
                self.block(body);
                self.anchor(statement.address);
                self.test(" while", condition);
                self.text(";");
            }
            StatementKind::For { start, condition, step, body } => {
                self.text("for (");
                if let Some(start) = start {
                    self.whole_expression(start);
                }
                self.text("; ");
                self.whole_expression(condition);
                self.text("; ");
                self.effect(step);
                self.text(")");
                self.block(body);
            }
            StatementKind::Switch { value, cases } => self.switch(value, cases),
            StatementKind::Try { body, handlers } => self.guarded(body, handlers),
            StatementKind::Label(label) => {
                self.show(label.address);
                self.label(*label);
                self.text(":");
            }
            StatementKind::Goto(label) => {
                self.text("goto ");
                self.label(*label);
                self.text(";");
            }
            StatementKind::Break => self.text("break;"),
            StatementKind::Continue => self.text("continue;"),
        }
    }

    fn branch(&mut self, condition: &Expression, then: &[Statement], otherwise: &[Statement]) {
        use StatementKind::{Break, Continue, Goto, If};
        self.test("if", condition);
        if let ([jump @ Statement { kind: Goto(_) | Break | Continue, .. }], []) = (then, otherwise) {
            self.text(" ");
            return self.statement(jump);
        }
        self.block(then);
        if otherwise.is_empty() {
            return;
        }
        self.new_line();
        self.text("else");
        if let [next @ Statement { kind: If { .. }, .. }] = otherwise {
            self.text(" ");
            with_stack(|| self.statement(next));
        } else {
            self.block(otherwise);
        }
    }

    /// C has no exceptions, so there the handlers stay only for the jumps into them.
    fn guarded(&mut self, body: &[Statement], handlers: &[Handler]) {
        let keyword = match handlers.first() {
            _ if self.style == Style::Compiling => "if (1)",
            Some(Handler { catch: Catch::Filter(_), .. }) => "__try",
            _ => "try",
        };
        self.marked_text(
            handlers.first().and_then(|it| it.starts.first()).copied().map(Mark::Place),
            keyword,
        );
        self.block(body);
        for Handler { catch, starts, body } in handlers {
            self.new_line();
            starts.iter().for_each(|it| self.anchor(Some(*it)));
            let start = starts.first().copied().map(Mark::Place);
            match catch {
                _ if self.style == Style::Compiling => self.text("else if (0) /* after an exception */"),
                Catch::Type(name) => {
                    self.marked_text(start, "catch");
                    self.text(&format!(" ({name})"));
                }
                Catch::Filter(None) => {
                    self.marked_text(start, "__except");
                    self.text(" (1)");
                }
                Catch::Filter(Some(filter)) => {
                    self.marked_text(start, "__except");
                    self.text(" (");
                    self.name(Referent::Global(*filter));
                    self.text("())");
                }
            }
            self.block(body);
        }
    }

    fn switch(&mut self, value: &Expression, cases: &[Case]) {
        self.test("switch", value);
        self.text(" {");
        for Case { values, body } in cases {
            if values.is_empty() {
                self.new_line();
                self.text("default:");
            }
            for value in values {
                self.new_line();
                self.text("case ");
                self.whole_expression(value);
                self.text(":");
            }
            self.depth += 1;
            self.statements(body);
            self.depth -= 1;
        }
        if cases.last().is_some_and(|it| it.body.is_empty()) {
            self.end_label();
        }
        self.new_line();
        self.text("}");
    }

    fn label(&mut self, label: Label) {
        match label.number {
            0 => self.name(Referent::Global(label.address)),
            number => {
                let name = format!("label_{:x}_{}", label.address.0, number + 1);
                self.marked_text(Some(Mark::Place(label.address)), &name);
            }
        }
    }
}
