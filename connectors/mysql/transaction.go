package mysql

import (
	"context"
	"fmt"

	"millrace/connectors/mysql/binlog"
)

// transaction is the one being read. Once part of it has been emitted it outlives a lost
// connection: the server sends it again, and the steps already taken are passed over.
type transaction struct {
	open bool
	// server and committed tell it from any other.
	server    string
	committed int64
	// taken counts its steps, and repeats how many of those are yet to come again.
	taken, repeats int
	emitted        bool
	// touched says that it has changed a requested table.
	touched bool

	// These take effect at its end, since until then it may be dropped and read again.
	reshaped []reshaping
	emptied  []int
	decided  string
}

type reshaping struct {
	table   *watched
	columns []string
}

// interrupt readies the open transaction, if any, to be sent again.
func (r *reading) interrupt() {
	if r.txn.open && r.txn.emitted {
		r.txn.repeats = r.txn.taken
		return
	}
	r.txn = transaction{}
	r.batch.dropOpen()
}

func (f *follower) apply(ctx context.Context, step *binlog.Step) (err error) {
	txn := &f.txn
	switch {
	case step.Kind == binlog.Idle && txn.open && !f.log.Open && !f.log.At.Before(f.head),
		step.Kind == binlog.Begin && txn.open && (txn.server != f.server || txn.committed != step.Committed):
		f.startOver("the connection was lost in the middle of a large transaction, and the server that answers now does not go on with it")
		return errReadAgain
	case step.Kind == binlog.Idle, step.Kind == binlog.Begin && txn.open:
		return nil
	case step.Kind == binlog.Begin:
		*txn = transaction{open: true, server: f.server, committed: step.Committed}
		return nil
	case step.Kind == binlog.CommitPrepared, step.Kind == binlog.RollbackPrepared:
		return f.decide(step)
	case txn.repeats > 0:
		txn.repeats--
		return nil
	}
	switch step.Kind {
	case binlog.Insert, binlog.Update, binlog.Delete, binlog.Omitted:
		err = f.rows(step)
	case binlog.Statement:
		err = f.statement(ctx, &step.Query)
	case binlog.RollbackTo:
		err = f.rollBack()
	default:
		return f.finish(step)
	}
	if err != nil {
		return err
	}
	if txn.taken++; f.batch.full() {
		return f.makeRoom()
	}
	return nil
}

// rollBack meets a rollback in the log. A server leaves rolled-back rows there only if the transaction
// has also done what cannot be undone.
func (f *follower) rollBack() error {
	if !f.txn.touched {
		return nil
	}
	return f.copyAgain("a transaction logged changes and then a rollback", f.allTables())
}

// decide meets the second half of an XA transaction.
func (f *follower) decide(step *binlog.Step) error {
	f.txn.decided = preparedNote + step.Name
	switch held, known := f.notes[f.txn.decided]; {
	case step.Kind == binlog.RollbackPrepared:
	case known:
		f.log.Replay(held)
	default:
		return f.copyAgain(fmt.Sprintf("the XA transaction %s was prepared before the snapshot and committed after it", step.Name), f.allTables())
	}
	return nil
}

func (f *follower) finish(step *binlog.Step) (err error) {
	txn := &f.txn
	switch {
	case step.Kind == binlog.Rollback:
		err = f.rollBack()
	case step.Kind == binlog.Prepare:
		// Even one that holds nothing is known from then on.
		f.remember(preparedNote+step.Name, append([]byte{}, step.Held...))
	case len(txn.emptied) > 0:
		// A batch clears before it changes.
		if err = f.flush(false); err == nil {
			f.batch.clear = txn.emptied
		}
	}
	if err != nil {
		return err
	}
	if txn.decided != "" {
		f.remember(txn.decided, nil)
	}
	for _, change := range txn.reshaped {
		change.table.reshape(change.columns)
		f.remember(change.table.noteName(), change.table.note())
	}
	f.batch.commit(step.Committed, txn.emitted || len(txn.emptied) > 0)
	f.at.adopt(f.log.Earlier, &step.GTID)
	f.log.Earlier = nil
	f.at.record(&step.GTID)
	txn.open, f.through = false, max(f.through, step.Committed)
	return nil
}
