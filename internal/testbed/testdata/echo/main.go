// Echo is a Lambda function that ends in the way its event names.
package main

import (
	"fmt"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambda/messages"
)

func main() {
	lambda.Start(func(event string) (int, error) {
		fmt.Println("asked to", event)
		switch event {
		case "fail":
			return 0, messages.InvokeResponse_Error{Type: "Asked", Message: "as told"}
		case "exit":
			os.Exit(1)
		case "hang":
			time.Sleep(time.Hour)
		}
		return os.Getpid(), nil
	})
}
