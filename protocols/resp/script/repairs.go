package script

import (
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// These rewrites avoid constructs that gopher-lua's compiler translates wrongly.
// The tests run random programs here and on Redis to find such constructs.

// loopBody starts a body with a local, for two reasons. The compiler misplaces a
// jump back to an instruction that is itself a jump. And a break detaches
// closures from the locals that it leaves only if the loop's own block has a
// captured one, so where closures are made, code that never runs captures it.
func (w *rewriter) loopBody(loop ast.Stmt, body []ast.Stmt) []ast.Stmt {
	const name = "(loop)"
	start := []ast.Stmt{at(loop, &ast.LocalAssignStmt{Names: []string{name}})}
	before := w.functions
	if w.block(body); w.functions > before {
		returning := func(e ast.Expr) []ast.Stmt { return []ast.Stmt{at(loop, &ast.ReturnStmt{Exprs: []ast.Expr{e}})} }
		closure := at(loop, &ast.FunctionExpr{ParList: &ast.ParList{}, Stmts: returning(at(loop, &ast.IdentExpr{Value: name}))})
		start = append(start, at(loop, &ast.IfStmt{Condition: at(loop, &ast.FalseExpr{}), Then: returning(closure)}))
	}
	return append(start, body...)
}

// loopCondition keeps a condition that starts with a constant from compiling to
// a bare jump, for loopBody's first reason.
func loopCondition(condition ast.Expr) ast.Expr {
	for first := condition; ; {
		switch e := first.(type) {
		case *ast.LogicalOpExpr:
			first = e.Lhs
		case *ast.UnaryNotOpExpr:
			first = e.Expr
		case ast.ConstExpr:
			always := at(e, &ast.RelationalOpExpr{Operator: "==", Lhs: literal(e, 0), Rhs: literal(e, 0)})
			return at(e, &ast.LogicalOpExpr{Operator: "and", Lhs: always, Rhs: condition})
		default:
			return condition
		}
	}
}

// completeIterator spells out all three of a generic loop's values. The compiler
// fills in only as many as the loop has names.
func completeIterator(s *ast.GenericForStmt) {
	if isOpenEnded(s.Exprs[len(s.Exprs)-1]) {
		for len(s.Names) < len(s.Exprs) {
			s.Names = append(s.Names, "(unused)")
		}
		return
	}
	for len(s.Exprs) < 3 {
		s.Exprs = append(s.Exprs, at(s, &ast.NilExpr{}))
	}
}

// constructor steers round the compiler's faults with named fields that end in
// a call, and with lists that it has to store in several batches.
func (w *rewriter) constructor(e *ast.TableExpr) ast.Expr {
	var listed []*ast.Field
	for _, f := range e.Fields {
		f.Key, f.Value = w.expression(f.Key), w.expression(f.Value)
		if f.Key == nil {
			listed = append(listed, f)
		} else {
			single(f.Value)
		}
	}
	if len(listed) < lua.FieldsPerFlush {
		return e
	}
	var tail ast.Expr
	if last := e.Fields[len(e.Fields)-1]; last.Key == nil {
		tail, e.Fields, listed = last.Value, e.Fields[:len(e.Fields)-1], listed[:len(listed)-1]
	}
	for i, f := range listed {
		f.Key = w.expression(literal(f.Value, i+1))
		single(f.Value)
	}
	if tail == nil {
		return e
	}
	return operator(e, opExtend, e, literal(e, len(listed)), tail)
}

// storesTooEarly recognises the assignments in which the compiler overwrites a
// local that is yet to be read: "a, b = b, a", "a = (f() or b) and a", and
// "p = f(p)" where p is the function's last parameter.
func (w *rewriter) storesTooEarly(s *ast.AssignStmt) bool {
	name, isName := s.Lhs[0].(*ast.IdentExpr)
	return len(s.Lhs) > 1 || len(s.Rhs) > 1 || isName && (name.Value == w.lastParameter || isA[*ast.LogicalOpExpr](s.Rhs[0]))
}

// throughTemporaries makes an assignment evaluate everything before it stores anything.
func throughTemporaries(s *ast.AssignStmt) ast.Stmt {
	places := at(s, &ast.LocalAssignStmt{})
	values := at(s, &ast.LocalAssignStmt{Exprs: s.Rhs})
	temporary := func(in *ast.LocalAssignStmt) ast.Expr {
		name := "(temporary " + strconv.Itoa(len(places.Names)+len(values.Names)) + ")"
		in.Names = append(in.Names, name)
		return at(s, &ast.IdentExpr{Value: name})
	}
	var stores []ast.Stmt
	for _, target := range s.Lhs {
		if place, ok := target.(*ast.AttrGetExpr); ok {
			places.Exprs = append(places.Exprs, single(place.Object), single(place.Key))
			place.Object, place.Key = temporary(places), temporary(places)
		}
		stores = append(stores, at(s, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{temporary(values)}}))
	}
	slices.Reverse(stores)
	return at(s, &ast.DoBlockStmt{Stmts: append([]ast.Stmt{places, values}, stores...)})
}
