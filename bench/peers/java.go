package main

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"millrace/internal/servers"
)

//go:embed java
var sources embed.FS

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
