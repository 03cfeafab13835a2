@for:hand-over @long
Feature: Chains
  A new session opens with some 53,000 tokens. Left alone for a day, it must not be handed over for those alone.

  @AC-35 @AC-36
  Scenario Outline: A new session that does not grow is not handed over
    Given the hand-over threshold is <threshold>
    And the hand-over cooldown is <cooldown>
    And the context will hold 53,000 tokens
    And the agent will work for 24 hours, with a step every 5 minutes
    And that is what the agent does in each new session
    When the old session reaches 800,000 tokens
    Then after 24 hours the chain has 1 link

    Examples:
      | threshold | cooldown   |
      | 0.05      | 1 minute   |
      | 0.05      | 30 minutes |
      | 0.75      | 1 minute   |
      | 0.75      | 30 minutes |

  @AC-03 @AC-36
  Scenario: A new session that really fills up is handed over in its turn
    Given the hand-over threshold is 0.75
    And the context will hold 53,000 tokens, and 6,000 more at each step
    And the agent will work for 24 hours, with a step every 5 minutes
    And that is what the agent does in each new session
    When the old session reaches 800,000 tokens
    Then after 24 hours the chain has 3 links

  @AC-11 @AC-35
  Scenario: The cooldown spaces a chain that grows fast
    Given the hand-over threshold is 0.05
    And the hand-over cooldown is 30 minutes
    And the context will hold 53,000 tokens, and 30,000 more at each step
    And the agent will work for 24 hours, with a step every 5 minutes
    And that is what the agent does in each new session
    When the old session reaches 800,000 tokens
    Then after 24 hours the chain has at least 30 links, at least 30 minutes apart
