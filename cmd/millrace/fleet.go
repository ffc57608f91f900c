package main

import (
	"time"

	"github.com/spf13/cobra"

	"millrace/connectors/kafka"
	"millrace/internal/app"
)

const defaultPipelineMemory = 2 << 30

func newPipelineWorker() *cobra.Command {
	f := &runFlags{RunOptions: app.RunOptions{Role: app.PipelineRole, OutboxLimit: defaultOutboxLimit, Resources: app.Resources{Memory: defaultPipelineMemory}}}
	cmd := &cobra.Command{
		Use:   app.PipelineRole,
		Short: "Run a share of the catalog's topologies, and of their shards",
		Long: `Kafka's group hands it tasks, as far as --memory has room for them. It takes each over from its last checkpoint.
SIGTERM makes a checkpoint of each, hands them to the other workers, and exits 0.`,
	}
	f.bindFleet(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.Fleet.Checkpoints, "checkpoints", "", "folder that all pipeline workers share, or s3://BUCKET/PREFIX")
	flags.DurationVar(&f.Fleet.CheckpointEvery, "checkpoint-every", 30*time.Second, "time between a busy task's checkpoints")
	flags.Var((*byteSize)(&f.OutboxLimit), "outbox-limit", outboxLimitHelp)
	return cmd
}

func newCaptureWorker() *cobra.Command {
	f := &runFlags{RunOptions: app.RunOptions{Role: app.CaptureRole}}
	cmd := &cobra.Command{
		Use:   app.CaptureRole,
		Short: "Copy the binlog of each MySQL server into Kafka, for all pipeline workers to read",
		Long:  "Kafka's group gives each server to one capture worker, and the others stand by. It keeps no state of its own.",
	}
	f.bindFleet(cmd)
	return cmd
}

// bindFleet makes cmd a worker whose tasks a group hands out.
func (f *runFlags) bindFleet(cmd *cobra.Command) {
	f.bind(cmd)
	cluster, files := &f.Fleet.Kafka, &kafka.TLS{}
	flags := cmd.Flags()
	flags.StringVar(&f.Fleet.Name, "fleet", "millrace", "name of the fleet, which starts those of its topics, groups and checkpoints")
	flags.StringVar(&f.Fleet.Zone, "zone", "", "where this worker is, for topologies that name a zone")
	flags.DurationVar(&f.Fleet.SessionTimeout, "session-timeout", 10*time.Second, "how long a worker may be silent before its tasks go to others")
	flags.StringSliceVar(&cluster.Brokers, "kafka", nil, "some of the fleet's brokers, as HOST:PORT")
	encrypted := flags.Bool("kafka-tls", false, "reach them with TLS")
	flags.StringVar(&files.CAFile, "kafka-ca", "", "PEM file of the authorities to trust, instead of the system's")
	flags.StringVar(&files.CertFile, "kafka-cert", "", "PEM file with the client's certificate")
	flags.StringVar(&files.KeyFile, "kafka-key", "", "PEM file with that certificate's private key")
	flags.StringVar(&cluster.SASL.User, "kafka-user", "", "SASL account")
	flags.StringVar(&cluster.SASL.Password, "kafka-password", "", "its password, best given as MILLRACE_KAFKA_PASSWORD")
	flags.StringVar(&cluster.SASL.Mechanism, "kafka-mechanism", "", "plain, scram-sha-256 or scram-sha-512 (default: plain)")
	cmd.Args, cmd.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *encrypted || *files != (kafka.TLS{}) {
			cluster.TLS = files
		}
		return f.run(cmd)
	}
}
