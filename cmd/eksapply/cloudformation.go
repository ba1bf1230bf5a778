package main

import (
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"github.com/eksapply/eksapply/internal/caller/assembly"
)

// readStack asks CloudFormation how a stack stands. This is no part of package cloud, so that the function does not link its client.
func readStack(ctx context.Context, load lazyAccount, region, name string) (*assembly.Deployed, error) {
	account, err := load()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client := cloudformation.NewFromConfig(account.Config(region))
	described, err := client.DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &name})
	if err != nil && strings.Contains(err.Error(), "does not exist") || err == nil && len(described.Stacks) == 0 { // it has no code of its own for that
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if described.Stacks[0].StackStatus == types.StackStatusReviewInProgress { // it has only a change set
		return nil, nil
	}
	return readTemplates(ctx, client, aws.ToString(described.Stacks[0].StackId))
}

func readTemplates(ctx context.Context, client *cloudformation.Client, stackID string) (*assembly.Deployed, error) {
	template, err := client.GetTemplate(ctx, &cloudformation.GetTemplateInput{StackName: &stackID, TemplateStage: types.TemplateStageOriginal})
	if err != nil {
		return nil, err
	}
	deployed := &assembly.Deployed{
		ID: stackID, Template: []byte(aws.ToString(template.TemplateBody)), PhysicalIDs: map[string]string{}, Nested: map[string]*assembly.Deployed{},
	}
	for pages := cloudformation.NewListStackResourcesPaginator(client, &cloudformation.ListStackResourcesInput{StackName: &stackID}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, resource := range page.StackResourceSummaries {
			logicalID, physicalID := aws.ToString(resource.LogicalResourceId), aws.ToString(resource.PhysicalResourceId)
			if physicalID == "" || resource.ResourceStatus == types.ResourceStatusDeleteComplete || resource.ResourceStatus == types.ResourceStatusCreateFailed {
				continue
			}
			if deployed.PhysicalIDs[logicalID] = physicalID; aws.ToString(resource.ResourceType) == "AWS::CloudFormation::Stack" {
				if deployed.Nested[logicalID], err = readTemplates(ctx, client, physicalID); err != nil {
					return nil, err
				}
			}
		}
	}
	return deployed, nil
}
