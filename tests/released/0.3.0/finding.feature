Feature: Expected Ann to get the final reply …

  @for:chat @host:snapshot @channel:weixin @seed:5
  Scenario: Expected Ann to get the final reply …
    When Ann sends a request
    Given the agent will say something
    When Ann sends a request
    And the bot's connections go silent
    Then every check holds
