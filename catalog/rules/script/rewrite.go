package script

import (
	"go.starlark.net/syntax"

	"millrace/topology"
)

// The interpreter counts one step for an operation, whatever its size. So a script's tree is rewritten to pass
// each operation that can be large through one of these, whose names no script can spell.
const (
	binaryHook  = "$binary"
	operandHook = "$operand"
	weighHook   = "$weigh"
	methodHook  = "$method"
)

type rewriter struct{ problems *topology.Problems }

func hook(name string, at syntax.Position, args ...syntax.Expr) syntax.Expr {
	return &syntax.CallExpr{Fn: &syntax.Ident{NamePos: at, Name: name}, Lparen: at, Args: args, Rparen: at}
}

func (w rewriter) weighed(e syntax.Expr) syntax.Expr {
	return hook(weighHook, syntax.Start(e), w.expr(e))
}

func (w rewriter) statements(all []syntax.Stmt) {
	for _, statement := range all {
		switch s := statement.(type) {
		case *syntax.LoadStmt:
			w.problems.Add(posOf(s.Load), "a rule cannot load another file; copy what it needs")
		case *syntax.AssignStmt:
			w.target(s.LHS)
			if s.RHS = w.expr(s.RHS); s.Op == syntax.PERCENT_EQ {
				w.problems.Add(posOf(s.OpPos), "a rule cannot use %%=; write x = x %% y")
			} else if s.Op != syntax.EQ {
				s.RHS = hook(operandHook, s.OpPos, s.RHS)
			}
		case *syntax.DefStmt:
			w.parameters(s.Params)
			w.statements(s.Body)
		case *syntax.ExprStmt:
			s.X = w.expr(s.X)
		case *syntax.ForStmt:
			w.target(s.Vars)
			s.X = w.expr(s.X)
			w.statements(s.Body)
		case *syntax.IfStmt:
			s.Cond = w.expr(s.Cond)
			w.statements(s.True)
			w.statements(s.False)
		case *syntax.ReturnStmt:
			s.Result = w.expr(s.Result)
		}
	}
}

// target rewrites what an assignment evaluates on its left.
func (w rewriter) target(e syntax.Expr) {
	switch e := e.(type) {
	case *syntax.IndexExpr, *syntax.DotExpr:
		w.expr(e)
	case *syntax.ParenExpr:
		w.target(e.X)
	case *syntax.TupleExpr:
		for _, item := range e.List {
			w.target(item)
		}
	case *syntax.ListExpr:
		w.target(&syntax.TupleExpr{List: e.List})
	}
}

func (w rewriter) parameters(all []syntax.Expr) {
	for _, parameter := range all {
		if withDefault, ok := parameter.(*syntax.BinaryExpr); ok {
			withDefault.Y = w.expr(withDefault.Y)
		}
	}
}

func (w rewriter) exprs(all []syntax.Expr) {
	for i := range all {
		all[i] = w.expr(all[i])
	}
}

func (w rewriter) expr(expr syntax.Expr) syntax.Expr {
	switch e := expr.(type) {
	case *syntax.BinaryExpr:
		// EQ is that of a named argument.
		if e.X, e.Y = w.expr(e.X), w.expr(e.Y); e.Op != syntax.AND && e.Op != syntax.OR && e.Op != syntax.EQ {
			return hook(binaryHook, e.OpPos, &syntax.Literal{Token: syntax.INT, TokenPos: e.OpPos, Value: int64(e.Op)}, e.X, e.Y)
		}
	case *syntax.UnaryExpr:
		if e.Op == syntax.STAR || e.Op == syntax.STARSTAR {
			e.X = w.weighed(e.X)
		} else {
			e.X = w.expr(e.X)
		}
	case *syntax.CallExpr:
		e.Fn = w.expr(e.Fn)
		w.exprs(e.Args)
	case *syntax.DotExpr:
		e.X = w.expr(e.X)
		return hook(methodHook, e.Dot, e)
	case *syntax.IndexExpr:
		e.X, e.Y = w.expr(e.X), w.weighed(e.Y)
	case *syntax.SliceExpr:
		e.X, e.Lo, e.Hi, e.Step = w.expr(e.X), w.expr(e.Lo), w.expr(e.Hi), w.expr(e.Step)
		return hook(weighHook, e.Lbrack, e)
	case *syntax.TupleExpr:
		// Freezing a tuple takes as long as writing it out.
		w.exprs(e.List)
		return hook(weighHook, syntax.Start(e), e)
	case *syntax.ListExpr:
		w.exprs(e.List)
	case *syntax.DictExpr:
		w.exprs(e.List)
	case *syntax.DictEntry:
		e.Key, e.Value = w.weighed(e.Key), w.expr(e.Value)
	case *syntax.ParenExpr:
		e.X = w.expr(e.X)
	case *syntax.CondExpr:
		e.Cond, e.True, e.False = w.expr(e.Cond), w.expr(e.True), w.expr(e.False)
	case *syntax.LambdaExpr:
		w.parameters(e.Params)
		e.Body = w.expr(e.Body)
	case *syntax.Comprehension:
		e.Body = w.expr(e.Body)
		for _, clause := range e.Clauses {
			switch c := clause.(type) {
			case *syntax.ForClause:
				w.target(c.Vars)
				c.X = w.expr(c.X)
			case *syntax.IfClause:
				c.Cond = w.expr(c.Cond)
			}
		}
	}
	return expr
}
