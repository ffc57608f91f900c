// Package meter runs a process under measurement, on Linux.
package meter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"millrace/internal/servers"
)

// Deadline bounds any one step of a benchmark.
const Deadline = 30 * time.Minute

// Usage is what one process has spent.
type Usage struct {
	// CPU leaves out a JVM's compiler threads.
	CPU        time.Duration
	PeakMemory uint64
	// Written counts the bytes that it has given to files.
	Written uint64
}

// Since returns what was spent after an earlier reading. The peak is that of the later one.
func (u Usage) Since(earlier Usage) Usage {
	return Usage{u.CPU - earlier.CPU, u.PeakMemory, u.Written - earlier.Written}
}

// Process is a child with a log.
type Process struct {
	*servers.Process
	log string
}

// Start keeps the log in dir.
func Start(cmd *exec.Cmd, dir string) (p *Process, err error) {
	p = &Process{log: filepath.Join(dir, "process.log")}
	if p.Process, err = servers.StartLogged(cmd, p.log); err != nil {
		return nil, err
	}
	return p, nil
}

// Turn thaws the process, runs step and freezes the process again. The step's context ends if the process does.
func (p *Process) Turn(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Deadline)
	defer cancel()
	if err := p.Signal(syscall.SIGCONT); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- step(ctx) }()
	var err error
	select {
	case err = <-done:
	case <-p.Exited():
		cancel()
		<-done
		err = fmt.Errorf("the process ended: %w", cmp.Or(p.Wait(), errors.New("exit status 0")))
	}
	if err != nil {
		return p.explain(err)
	}
	return p.Signal(syscall.SIGSTOP)
}

func (p *Process) explain(err error) error {
	return fmt.Errorf("%w\nThe end of its log:\n%s", err, servers.LogTail(p.log))
}

// AwaitLine returns once the log has it.
func (p *Process) AwaitLine(ctx context.Context, line string) error {
	return Poll(ctx, func() (bool, error) {
		logged, err := os.ReadFile(p.log)
		return bytes.Contains(logged, []byte(line+"\n")), err
	})
}

// Spent counts from the start, but the peak from ResetPeakMemory.
func (p *Process) Spent() (Usage, error) {
	process, err := procfs.NewProc(p.PID())
	if err != nil {
		return Usage{}, err
	}
	stat, statErr := process.Stat()
	status, statusErr := process.NewStatus()
	io, ioErr := process.IO()
	threads, err := procfs.AllThreads(p.PID())
	seconds := stat.CPUTime()
	for _, thread := range threads {
		// Any other thread may end at any time.
		if own, err := thread.Stat(); err == nil && strings.HasSuffix(own.Comm, " CompilerThre") {
			seconds -= own.CPUTime()
		}
	}
	return Usage{time.Duration(seconds * float64(time.Second)), status.VmHWM, io.WriteBytes}, errors.Join(statErr, statusErr, ioErr, err)
}

// ResetPeakMemory makes the peak what the process has now.
func (p *Process) ResetPeakMemory() error { return resetPeak(p.PID()) }

func resetPeak(pid int) error {
	const resetPeakResidentSet = "5" // See proc_pid_clear_refs(5).
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte(resetPeakResidentSet), 0)
}

// End lets the process end in its own way, which is when millrace writes a profile.
func (p *Process) End() error { return errors.Join(p.Signal(syscall.SIGCONT), p.Stop()) }

// Run measures a command to its end. The peak is watched, since the one in an exit status starts from the parent's.
func Run(cmd *exec.Cmd, dir string) (spent Usage, _ error) {
	const blockBytes = 512
	p, err := Start(cmd, dir)
	if err != nil {
		return spent, err
	}
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			// These fail if the process has just ended.
			if process, err := procfs.NewProc(p.PID()); err == nil {
				status, _ := process.NewStatus()
				spent.PeakMemory = max(spent.PeakMemory, status.VmHWM)
			}
		case <-p.Exited():
			if err := p.Wait(); err != nil {
				return spent, p.explain(err)
			}
			ended := cmd.ProcessState
			spent.CPU, spent.Written = ended.UserTime()+ended.SystemTime(), uint64(ended.SysUsage().(*syscall.Rusage).Oublock)*blockBytes
			return spent, nil
		}
	}
}

// Own returns the CPU time that this process spends on some work, with no garbage collected meanwhile.
func Own(work func() error) (time.Duration, error) {
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	before, unread := OwnCPU()
	err := work()
	after, failure := OwnCPU()
	return after - before, errors.Join(unread, err, failure)
}

// OwnCPU returns the CPU time that this process has spent.
func OwnCPU() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}

// OwnPeak returns the most memory that this process has had since ResetOwnPeak.
func OwnPeak() (uint64, error) {
	process, err := procfs.Self()
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return status.VmHWM, err
}

// ResetOwnPeak makes that what it has now, and returns it.
func ResetOwnPeak() (uint64, error) {
	if err := resetPeak(os.Getpid()); err != nil {
		return 0, err
	}
	return OwnPeak()
}

// Poll returns once ready reports true or fails. A question that takes long is asked less often.
func Poll(ctx context.Context, ready func() (bool, error)) error {
	for {
		began := time.Now()
		if ok, err := ready(); ok || err != nil {
			return err
		}
		if err := Sleep(ctx, min(max(25*time.Millisecond, 9*time.Since(began)), time.Second/4)); err != nil {
			return err
		}
	}
}

// Sleep ends early with ctx.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
