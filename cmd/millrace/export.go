package main

import (
	"github.com/spf13/cobra"

	"millrace/internal/app"
)

func newExport() *cobra.Command {
	cmd := &cobra.Command{Use: "export", Short: "Write a topology in another system's language"}
	cmd.AddCommand(newExportFlink())
	return cmd
}

func newExportFlink() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "flink FILE",
		Short: "Write the topology as a Flink SQL script",
		Long: `Write the tables, views and sinks as one script for Flink 1.20. What Flink would compute otherwise is refused,
with its line and column, and the known differences that apply are comments at the top. Secrets stay ${NAME}.
MySQL is asked for its tables' columns; no other source or sink is asked anything.`,
		Example: "  millrace export flink ads.yaml > ads.sql",
		Args:    cobra.ExactArgs(1),
	}
	catalog := fileFlags(cmd)
	redisConnector := cmd.Flags().String("redis-connector", "", "Flink connector that stands in for Redis sinks, such as print; without one they are refused")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source, err := app.ReadSource(cmd.Context(), args[0], catalog)
		if err != nil {
			return withHint(err)
		}
		script, err := app.ExportFlink(cmd.Context(), source, *redisConnector, app.Resources{Memory: defaultMemory})
		if err == nil {
			cmd.Print(script)
		}
		return err
	}
	return cmd
}
