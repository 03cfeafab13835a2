@for:resume
Feature: The loop guard
  A turn that goes round in circles is stopped and started again with a hint.

  Scenario Outline: A turn that repeats itself is restarted
    When the agent keeps repeating its <what>
    Then the plugin stops the turn and starts it again
    And the plugin sends nothing more

    Examples:
      | what     |
      | messages |
      | calls    |

  Scenario Outline: A turn that stays under the threshold is left alone
    When the agent repeats its <what> once less than the guard allows
    Then the web user's turn completes
    And the plugin sends nothing

    Examples:
      | what     |
      | messages |
      | calls    |

  @IN-35
  Scenario: The guard stays armed when the agent is gone at the cancel
    When the agent keeps repeating its messages
    And the agent is gone when the plugin first tries to stop it
    Then the plugin stops the turn and starts it again

  @IN-35
  Scenario: The guard stays armed when the cancel throws
    When the agent keeps repeating its messages
    And the plugin's first cancel throws
    Then the plugin stops the turn and starts it again
