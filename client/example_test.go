package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"k8s.io/client-go/rest"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
)

func inCluster() *client.Client {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	runs, err := client.New(config, "default")
	if err != nil {
		log.Fatal(err)
	}
	return runs
}

func ExampleClient_Run() {
	run, err := inCluster().Run(context.Background(), v1alpha1.CommandRunSpec{PoolName: "python", Script: "python3 --version"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(run.Verdict().Reason, run.Verdict().Message)
}

// A program that is restarted halfway attaches to the migration instead of running it again.
func ExampleWithName() {
	spec := v1alpha1.CommandRunSpec{WorkspaceName: "ops", Command: []string{"./migrate"}, TimeoutSeconds: 600}
	run, err := inCluster().Run(context.Background(), spec, client.WithName("migrate-v42"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(run.Verdict().Reason)
}

func ExampleWithOutput() {
	spec := v1alpha1.CommandRunSpec{WorkspaceName: "dev", Script: "make test", TimeoutSeconds: 600}
	run, err := inCluster().Run(context.Background(), spec, client.WithOutput(os.Stdout, os.Stderr))
	if incomplete, ok := errors.AsType[*client.IncompleteOutputError](err); ok {
		log.Print(incomplete)
	} else if err != nil {
		log.Fatal(err)
	}
	fmt.Println(run.Verdict().Reason)
}
