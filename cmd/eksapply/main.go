// Command eksapply plans, shows, applies and deletes bundles from a terminal,
// with the engine of the Lambda function.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/eksapply/eksapply/internal/version"
	"github.com/eksapply/eksapply/internal/words"
)

// As with kubectl, diff keeps 1 for "there are changes".
const (
	exitFailed      = 1
	exitChanges     = 1
	exitDiffFailed  = 2
	exitInterrupted = 130
)

var errChanges = errors.New("there are changes")

func main() {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // client-go would log what our errors say better
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // the first Ctrl-C winds up, and a second one kills

	command, err := newRoot().ExecuteContextC(ctx)
	switch {
	case err == nil:
		return
	case errors.Is(err, errChanges):
		os.Exit(exitChanges)
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "interrupted; run again to go on")
		os.Exit(exitInterrupted)
	case !command.HasParent(): // cobra spreads its suggestions over several lines
		err = errors.New(words.OneLine(err.Error()))
	}
	printError(err)
	if command.Name() == "diff" || command.Name() == "drift" {
		os.Exit(exitDiffFailed)
	}
	os.Exit(exitFailed)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "eksapply",
		Short: "Apply a bundle of Kubernetes manifests, and own what was applied",
		Example: `  eksapply diff -f manifests --set IMAGE=web:1.2
  eksapply apply -f manifests --cluster prod --region eu-west-1 --wait
  eksapply rollback web
  helm template web ./chart | eksapply apply -f - --name web`,
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	root.AddCommand(planCommand(), diffCommand(), applyCommand(), validateCommand(), teardownCommand(), setsCommand(),
		historyCommand(), rollbackCommand(), driftCommand(), deleteCommand(), rbacCommand(), templateCommand(), lockCommand(), outdatedCommand(), doctorCommand(),
		checkCDKCommand())
	return root
}
