package main

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"millrace/bench/internal/meter"
	"millrace/internal/servers"
)

//go:embed java
var sources embed.FS

// jvm is a peer's process. It runs the job in each file that it is told of.
type jvm struct {
	*meter.Process
	commands io.Writer
}

func launchJVM(ctx context.Context, installed, heap, dir string, classes ...string) (j *jvm, began time.Time, _ error) {
	cmd, err := javaCommand(ctx, installed, heap, dir, classes...)
	if err != nil {
		return nil, began, err
	}
	j, began = &jvm{}, time.Now()
	if j.commands, err = cmd.StdinPipe(); err == nil {
		j.Process, err = meter.Start(cmd, dir)
	}
	return j, began, err
}

func (j *jvm) tell(command string) error {
	_, err := fmt.Fprintln(j.commands, command)
	return err
}

// run returns once the job is past its start.
func (j *jvm) run(ctx context.Context, file string) error {
	return errors.Join(j.tell(file), j.AwaitLine(ctx, "running "+file))
}

// cancel can be called once.
func (j *jvm) cancel(ctx context.Context) error {
	return errors.Join(j.tell("cancel"), j.AwaitLine(ctx, "cancelled"))
}

// javaCommand compiles some of the sources against an installed package, once, so that no contender pays for that.
// The first has the main class.
func javaCommand(ctx context.Context, installed, heap, dir string, classes ...string) (*exec.Cmd, error) {
	java, err := servers.Program{Name: "java", Package: installed}.Cached()
	if err != nil {
		return nil, err
	}
	home, files, digest := filepath.Dir(filepath.Dir(java)), map[string][]byte{}, sha256.New()
	for _, class := range classes {
		if files[class+".java"], err = sources.ReadFile("java/" + class + ".java"); err != nil {
			return nil, err
		}
		digest.Write(files[class+".java"])
	}
	built := filepath.Join(home, fmt.Sprintf("peer-%.8x", digest.Sum(nil)))
	classPath := built + string(os.PathListSeparator) + filepath.Join(home, "lib", "*")
	if _, err := os.Stat(filepath.Join(built, classes[0]+".class")); err != nil {
		services := filepath.Join("META-INF", "services")
		files[filepath.Join(services, "org.apache.flink.table.factories.Factory")] = []byte("RedisSink\n")
		javac := exec.Command(java, "-cp", classPath, "com.sun.tools.javac.Main", "-proc:none", "-nowarn")
		javac.Dir, err = built, os.MkdirAll(filepath.Join(built, services), 0o700)
		for name, content := range files {
			if err = errors.Join(err, os.WriteFile(filepath.Join(built, name), content, 0o600)); strings.HasSuffix(name, ".java") {
				javac.Args = append(javac.Args, name)
			}
		}
		if err = errors.Join(err, servers.RunLogged(ctx, javac, filepath.Join(built, "javac.log"))); err != nil {
			return nil, fmt.Errorf("compile %s, which needs a JDK: %w", classes[0], err)
		}
	}
	// Compiler threads that ended would take their CPU time with them into the process's.
	return exec.Command(java, "-Xmx"+heap, "-XX:+UseParallelGC", "-XX:-UseDynamicNumberOfCompilerThreads", "-XX:-UsePerfData",
		"-Duser.timezone=UTC", "-Djava.io.tmpdir="+dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"--add-opens=java.base/java.util=ALL-UNNAMED", "--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/java.nio=ALL-UNNAMED",
		"-cp", classPath, classes[0]), nil
}
