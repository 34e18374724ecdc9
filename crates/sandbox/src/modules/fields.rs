//! Class fields that are assigned rather than defined: all of them under `useDefineForClassFields: false`, and those
//! with an experimental decorator. A field without a value then leaves alone what a parent class or a decorator put
//! there, setters run, and a value can use the constructor's parameter properties.
//!
//! The assignments move into a private method, where no parameter of the constructor can shadow a name that they use.

use deno_ast::swc::ast::*;
use deno_ast::swc::common::DUMMY_SP;
use deno_ast::swc::ecma_visit::{VisitMut, VisitMutWith};

const METHOD: &str = "__assignFields";

pub struct AssignFields {
    pub undecorated: bool,
    pub decorated: bool,
}

impl AssignFields {
    /// Takes the value of a field that is to be assigned, and returns that assignment.
    fn take_assignment(&self, member: &mut ClassMember) -> Option<Stmt> {
        let applies = |decorators: &[Decorator]| if decorators.is_empty() { self.undecorated } else { self.decorated };
        let (property, value) = match member {
            ClassMember::ClassProp(field) if !field.is_static && applies(&field.decorators) => {
                // A `declare` field is stripped with the types, after its decorators have been processed.
                field.declare = true;
                (property_named(&field.key), field.value.take()?)
            }
            ClassMember::PrivateProp(field) if !field.is_static && applies(&field.decorators) => {
                (MemberProp::PrivateName(field.key.clone()), field.value.take()?)
            }
            _ => return None,
        };
        let left = of_this(property).into();
        Some(statement(AssignExpr { span: DUMMY_SP, op: AssignOp::Assign, left, right: value }.into()))
    }
}

impl VisitMut for AssignFields {
    fn visit_mut_class(&mut self, class: &mut Class) {
        class.visit_mut_children_with(self);
        let mut stmts: Vec<_> = class.body.iter_mut().filter_map(|member| self.take_assignment(member)).collect();
        if stmts.is_empty() {
            return;
        }
        stmts.push(ReturnStmt { span: DUMMY_SP, arg: Some(ThisExpr { span: DUMMY_SP }.into()) }.into());
        let function =
            Box::new(Function { body: Some(BlockStmt { stmts, ..Default::default() }), ..Default::default() });
        class.body.push(PrivateMethod { key: private_name(METHOD), function, ..Default::default() }.into());

        match class.body.iter_mut().find_map(|member| member.as_mut_constructor()?.body.as_mut()) {
            Some(body) if class.super_class.is_some() => body.visit_mut_with(&mut AfterSuper),
            Some(body) => body.stmts.insert(0, statement(call_method())),
            // Use a field initialiser, because adding a constructor would change what `emitDecoratorMetadata` reports.
            None => {
                let (key, value) = (private_name("__fieldsAssigned"), Some(call_method().into()));
                class.body.push(PrivateProp { key, value, ..Default::default() }.into());
            }
        }
    }
}

/// Calls the method after each `super()` of one constructor.
struct AfterSuper;

impl VisitMut for AfterSuper {
    fn visit_mut_class(&mut self, _: &mut Class) {}

    fn visit_mut_expr(&mut self, expression: &mut Expr) {
        expression.visit_mut_children_with(self);
        if matches!(expression, Expr::Call(CallExpr { callee: Callee::Super(_), .. })) {
            let exprs = vec![std::mem::take(expression).into(), call_method().into()];
            *expression = SeqExpr { span: DUMMY_SP, exprs }.into();
        }
    }
}

fn property_named(key: &PropName) -> MemberProp {
    let expr = match key.clone() {
        PropName::Ident(name) => return MemberProp::Ident(name),
        PropName::Computed(key) => key.expr,
        PropName::Str(text) => text.into(),
        PropName::Num(number) => number.into(),
        PropName::BigInt(number) => number.into(),
    };
    MemberProp::Computed(ComputedPropName { span: DUMMY_SP, expr })
}

fn private_name(name: &str) -> PrivateName {
    PrivateName { span: DUMMY_SP, name: name.into() }
}

fn of_this(prop: MemberProp) -> MemberExpr {
    MemberExpr { span: DUMMY_SP, obj: ThisExpr { span: DUMMY_SP }.into(), prop }
}

fn call_method() -> Expr {
    let callee = Callee::Expr(of_this(MemberProp::PrivateName(private_name(METHOD))).into());
    CallExpr { callee, ..Default::default() }.into()
}

fn statement(expression: Expr) -> Stmt {
    ExprStmt { span: DUMMY_SP, expr: expression.into() }.into()
}
