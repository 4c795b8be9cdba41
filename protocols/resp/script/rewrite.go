package script

import (
	"math"
	"strconv"

	"github.com/yuin/gopher-lua/ast"
)

const (
	maxSyntaxDepth = 1000
	// The compiler searches a list for each constant; this bounds the comparisons.
	maxConstantWork = 300_000_000
	// maxConcatOperands keeps one call within the compiler's registers.
	maxConcatOperands = 32
)

// A rejection is a compile error, carried by a panic.
type rejection struct {
	line   int
	reason string
}

// A rewriter turns a syntax tree into one that gopher-lua runs as Lua 5.1 would
// have run the original.
type rewriter struct {
	depth         int
	constants     map[string]struct{}
	constantWork  int
	functions     int // Seen so far.
	usesVarargs   bool
	lastParameter string // Of the function being rewritten.
}

func rewriteChunk(body []ast.Stmt) *ast.FunctionExpr {
	w := rewriter{constants: map[string]struct{}{}}
	w.block(body)
	chunk := &ast.FunctionExpr{ParList: &ast.ParList{HasVargs: w.usesVarargs}, Stmts: body}
	if len(body) > 0 {
		last := body[len(body)-1]
		chunk.SetLastLine(max(last.Line(), last.LastLine()))
	}
	return chunk
}

func (w *rewriter) enter(node ast.PositionHolder) {
	if w.depth++; w.depth > maxSyntaxDepth {
		panic(rejection{node.Line(), "chunk has too many syntax levels"})
	}
}

func (w *rewriter) constant(node ast.PositionHolder, text string) {
	w.constants[text] = struct{}{}
	if w.constantWork += len(w.constants); w.constantWork > maxConstantWork {
		panic(rejection{node.Line(), "too many constants; pass data as arguments"})
	}
}

func (w *rewriter) block(statements []ast.Stmt) {
	for i, statement := range statements {
		w.enter(statement)
		statements[i] = w.statement(statement)
		w.depth--
	}
}

func (w *rewriter) statement(statement ast.Stmt) ast.Stmt {
	switch s := statement.(type) {
	case *ast.AssignStmt:
		w.expressions(s.Lhs)
		w.expressions(s.Rhs)
		if w.storesTooEarly(s) {
			return throughTemporaries(s)
		}
	case *ast.LocalAssignStmt:
		w.expressions(s.Exprs)
		// "local f = function" must not see the new f, as "local function f"
		// does. The parser gives only the latter a last line.
		if len(s.Exprs) == 1 && s.LastLine() == 0 && isA[*ast.FunctionExpr](s.Exprs[0]) {
			s.Exprs = append(s.Exprs, at(s, &ast.NilExpr{}))
		}
	case *ast.FuncCallStmt:
		s.Expr = w.expression(s.Expr)
	case *ast.DoBlockStmt:
		w.block(s.Stmts)
	case *ast.WhileStmt:
		s.Condition, s.Stmts = loopCondition(w.expression(s.Condition)), w.loopBody(s, s.Stmts)
	case *ast.RepeatStmt:
		s.Condition, s.Stmts = w.expression(s.Condition), w.loopBody(s, s.Stmts)
	case *ast.IfStmt:
		s.Condition = w.expression(s.Condition)
		w.block(s.Then)
		w.block(s.Else)
	case *ast.NumberForStmt:
		s.Init, s.Limit, s.Step = w.bound(s.Init, "initial value"), w.bound(s.Limit, "limit"), w.bound(s.Step, "step")
		s.Stmts = w.loopBody(s, s.Stmts)
	case *ast.GenericForStmt:
		w.expressions(s.Exprs)
		completeIterator(s)
		s.Stmts = w.loopBody(s, s.Stmts)
	case *ast.FuncDefStmt:
		w.expression(s.Name.Func)
		w.expression(s.Name.Receiver)
		w.function(s.Func)
	case *ast.ReturnStmt:
		w.expressions(s.Exprs)
	case *ast.GotoStmt, *ast.LabelStmt:
		panic(rejection{s.Line(), "Lua 5.1 has no goto"})
	}
	return statement
}

func (w *rewriter) function(f *ast.FunctionExpr) {
	w.functions++
	outer := w.lastParameter
	if w.lastParameter = "self"; len(f.ParList.Names) > 0 {
		w.lastParameter = f.ParList.Names[len(f.ParList.Names)-1]
	}
	w.block(f.Stmts)
	w.lastParameter = outer
}

func (w *rewriter) expressions(list []ast.Expr) {
	for i, e := range list {
		list[i] = w.expression(e)
	}
}

func (w *rewriter) expression(expression ast.Expr) ast.Expr {
	if expression == nil {
		return nil
	}
	w.enter(expression)
	defer func() { w.depth-- }()
	switch e := expression.(type) {
	case *ast.NumberExpr:
		w.constant(e, e.Value)
		e.Value = canonicalNumber(e)
	case *ast.StringExpr:
		w.constant(e, e.Value)
	case *ast.IdentExpr:
		w.constant(e, e.Value)
	case *ast.Comma3Expr:
		w.usesVarargs = true
	case *ast.AttrGetExpr:
		e.Object, e.Key = w.expression(e.Object), w.expression(e.Key)
	case *ast.TableExpr:
		return w.constructor(e)
	case *ast.FuncCallExpr:
		w.constant(e, e.Method)
		e.Func, e.Receiver = w.expression(e.Func), w.expression(e.Receiver)
		w.expressions(e.Args)
	case *ast.LogicalOpExpr:
		e.Lhs, e.Rhs = w.expression(e.Lhs), w.expression(e.Rhs)
	case *ast.RelationalOpExpr:
		e.Lhs, e.Rhs = w.expression(e.Lhs), w.expression(e.Rhs)
	case *ast.ArithmeticOpExpr:
		e.Lhs, e.Rhs = w.expression(e.Lhs), w.expression(e.Rhs)
	case *ast.StringConcatOpExpr:
		return w.concatenation(e)
	case *ast.UnaryMinusOpExpr:
		e.Expr = w.expression(e.Expr)
	case *ast.UnaryNotOpExpr:
		e.Expr = w.expression(e.Expr)
	case *ast.UnaryLenOpExpr:
		return operator(e, opLength, single(w.expression(e.Expr)))
	case *ast.FunctionExpr:
		w.function(e)
	}
	return expression
}

// canonicalNumber spells a literal so that Go's rules read it as C's would.
func canonicalNumber(e *ast.NumberExpr) string {
	n, ok := parseNumber(e.Value)
	if !ok {
		panic(rejection{e.Line(), "malformed number near '" + e.Value + "'"})
	}
	if math.IsInf(n, 0) {
		return "inf"
	}
	return strconv.FormatFloat(n, 'e', -1, 64)
}

func (w *rewriter) concatenation(e *ast.StringConcatOpExpr) ast.Expr {
	var operands []ast.Expr
	for link := e; ; {
		operands = append(operands, single(w.expression(link.Lhs)))
		next, ok := link.Rhs.(*ast.StringConcatOpExpr)
		if !ok || len(operands) == maxConcatOperands {
			return operator(e, opConcat, append(operands, single(w.expression(link.Rhs)))...)
		}
		link = next
	}
}

func (w *rewriter) bound(e ast.Expr, role string) ast.Expr {
	if e == nil || isA[*ast.NumberExpr](e) || isA[*ast.UnaryLenOpExpr](e) {
		return w.expression(e)
	}
	return operator(e, opForBound, at(e, &ast.StringExpr{Value: role}), single(w.expression(e)))
}

func operator(origin ast.PositionHolder, name string, args ...ast.Expr) ast.Expr {
	return at(origin, &ast.FuncCallExpr{Func: at(origin, &ast.IdentExpr{Value: name}), Args: args, AdjustRet: true})
}

func literal(origin ast.PositionHolder, n int) ast.Expr {
	return at(origin, &ast.NumberExpr{Value: strconv.Itoa(n)})
}

// single cuts an expression to one value, as parentheses do.
func single(e ast.Expr) ast.Expr {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		e.AdjustRet = true
	case *ast.Comma3Expr:
		e.AdjustRet = true
	}
	return e
}

func isOpenEnded(e ast.Expr) bool {
	call, isCall := e.(*ast.FuncCallExpr)
	varargs, isVarargs := e.(*ast.Comma3Expr)
	return isCall && !call.AdjustRet || isVarargs && !varargs.AdjustRet
}

// at gives a new node the lines of the one that it stands for.
func at[Node ast.PositionHolder](origin ast.PositionHolder, node Node) Node {
	node.SetLine(origin.Line())
	node.SetLastLine(origin.LastLine())
	return node
}

func isA[Node ast.Expr](e ast.Expr) bool {
	_, ok := e.(Node)
	return ok
}
